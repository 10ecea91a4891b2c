{{/* The name of every object. Some are cluster-wide, so each release needs a name of its own. */}}
{{- define "share-proxy.name" -}}
{{- $name := .Values.nameOverride | default "share-proxy" -}}
{{- $name = ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* The kubectl plugin finds pods by the name. The instance tells apart the copies of this chart in one release. */}}
{{- define "share-proxy.labels" -}}
app.kubernetes.io/name: share-proxy
app.kubernetes.io/instance: {{ ternary .Release.Name (include "share-proxy.name" .) (not (or .Values.nameOverride .Values.fullnameOverride)) | quote }}
{{- end -}}

{{- define "share-proxy.image" -}}
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- end -}}

{{/* The labels of the nodes that get a proxy, as JSON. */}}
{{- define "share-proxy.nodeSelector" -}}
{{- $nodeSelector := .Values.nodeSelector | default dict | deepCopy -}}
{{- if .Values.vendors.intel.enabled -}}
{{- $_ := set $nodeSelector "kubernetes.io/arch" "amd64" -}}
{{- end -}}
{{- toJson $nodeSelector -}}
{{- end -}}

{{- define "share-proxy.tolerations" -}}
{{- $tolerations := .Values.tolerations | default list -}}
{{- if .Values.vendors.amd.enabled -}}
{{- $tolerations = append $tolerations (dict "key" "amd.com/gpu" "operator" "Exists" "effect" "NoSchedule") -}}
{{- end -}}
{{- include "share-proxy.andReserved" $tolerations -}}
{{- end -}}

{{/* Writes a list of tolerations, with one for the taint of a node on which room is being made. */}}
{{- define "share-proxy.andReserved" -}}
{{- append . (dict "key" "share-proxy.io/reserved" "operator" "Exists" "effect" "NoSchedule") | uniq | toYaml -}}
{{- end -}}

{{- define "share-proxy.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* Adds SYS_ADMIN to the security context that it is given. */}}
{{- define "share-proxy.addSysAdmin" -}}
{{- $add := append ((.capabilities).add | default list) "SYS_ADMIN" | uniq -}}
{{- $_ := mergeOverwrite . (dict "allowPrivilegeEscalation" true "capabilities" (dict "add" $add)) -}}
{{- end -}}

{{/* Takes a security context and capabilities to add, whose use the runtime's AppArmor profile would forbid. */}}
{{- define "share-proxy.reachProcesses" -}}
{{- $security := first . -}}
{{- $add := concat (($security.capabilities).add | default list) (rest .) | uniq -}}
{{- $_ := mergeOverwrite $security (dict "capabilities" (dict "add" $add)) -}}
{{- $_ = set $security "appArmorProfile" ($security.appArmorProfile | default (dict "type" "Unconfined")) -}}
{{- end -}}

{{/* Writes a security context. Kubernetes refuses allowPrivilegeEscalation: false in a privileged one. */}}
{{- define "share-proxy.securityContext" -}}
{{- ternary (omit . "allowPrivilegeEscalation") . (eq (toString .privileged) "true") | toYaml -}}
{{- end -}}

{{/* The text of the config file. */}}
{{- define "share-proxy.config" -}}
{{- if kindIs "map" .Values.config -}}
{{- toYaml .Values.config | printf "%s\n" -}}
{{- else -}}
{{- .Values.config -}}
{{- end -}}
{{- end -}}

{{/* The strategy of NVIDIA's plugin, or nothing. After --reuse-values, newer values can be missing. */}}
{{- define "share-proxy.listStrategy" -}}
{{- if .enabled }}{{ .deviceListStrategy | default "envvar" }}{{ end -}}
{{- end -}}

{{/* Refuses values that would be ignored, or give a pod that can never be ready. */}}
{{- define "share-proxy.check" -}}
{{- if eq (toString .Values.enabled) "false" -}}
{{- fail "enabled=false works only through a parent chart; give the dependency in its Chart.yaml a condition, such as share-proxy.enabled" -}}
{{- end -}}
{{- if and (kindIs "map" .Values.config) (pick .Values.config "map" "data" "name" "default") -}}
{{- fail "config.map, config.data, config.name and config.default are values of NVIDIA's charts; give one of those config files, in NVIDIA's format as it is, as the whole of config, for example with --set-file config=FILE" -}}
{{- end -}}
{{- $nvidia := .Values.vendors.nvidia -}}
{{- $others := or .Values.vendors.amd.enabled .Values.vendors.intel.enabled -}}
{{- if and .Values.standalone $others -}}
{{- fail "standalone works only with NVIDIA's plugin; set standalone=false to run AMD's or Intel's in the proxy's pod" -}}
{{- end -}}
{{- if not (or .Values.standalone $nvidia.enabled $others .Values.extraContainers) -}}
{{- fail "the pod would have no device plugin; enable one under vendors, add one to extraContainers, or set standalone=true" -}}
{{- end -}}
{{- $cdi := hasPrefix "cdi-" ($nvidia.deviceListStrategy | default "") -}}
{{- if and (or .Values.standalone (not $nvidia.enabled)) (or (ne $nvidia.migStrategy "none") $cdi $nvidia.env $nvidia.volumeMounts $nvidia.securityContext) -}}
{{- fail "vendors.nvidia has settings for a plugin that this release does not run; set them where that plugin is deployed" -}}
{{- end -}}
{{- if and (not $cdi) (ne ($nvidia.driverRoot | default "/") "/") -}}
{{- fail "vendors.nvidia.driverRoot has no effect without CDI; set deviceListStrategy to cdi-cri or cdi-annotations" -}}
{{- end -}}
{{- include "share-proxy.checkNeeds" . -}}
{{- if and (not (.Values.usage).enabled) (or (.Values.usage).drm (.Values.usage).podMetrics (.Values.overuse).enabled) -}}
{{- fail "usage.drm, usage.podMetrics and overuse.enabled have no effect unless pods are measured; set usage.enabled=true" -}}
{{- end -}}
{{- if and (.Values.memoryLimit).dmem (not (.Values.memoryLimit).enabled) -}}
{{- fail "memoryLimit.dmem has no effect unless the node's cgroups are mounted; set memoryLimit.enabled=true" -}}
{{- end -}}
{{- $sync := .Values.configSync | default dict -}}
{{- $generated := include "share-proxy.generated" . | fromJson -}}
{{- if and $sync.policies (not $generated.policies) -}}
{{- fail "configSync.policies has no effect without the sync Job, or beside manifests; set it to false, or set configSync.enabled=true and leave manifests empty" -}}
{{- end -}}
{{- if or (and (or $sync.largestCard $sync.cardsPerNode) (not $generated.policies)) (and $sync.names (not $generated)) -}}
{{- fail "configSync.largestCard, configSync.cardsPerNode and configSync.names have no effect unless the chart generates the policies; remove them, or set configSync.enabled=true and configSync.policies=true and leave manifests empty" -}}
{{- end -}}
{{- if and (.Values.gpuOperator).nri (not .Values.standalone) -}}
{{- fail "in NRI mode only the GPU Operator's own plugin can give pods their cards; set standalone=true" -}}
{{- end -}}
{{- if and (.Values.gpuOperator).nri .Values.runtimeClassName -}}
{{- fail "the GPU Operator deletes its runtime class in NRI mode; set runtimeClassName to an empty string" -}}
{{- end -}}
{{- end -}}
