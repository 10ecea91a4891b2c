{{/* "true" or nothing. After --reuse-values, newer values can be missing. */}}
{{- define "share-proxy.checksConfig" -}}
{{- if ne (toString (.Values.configCheck).enabled) "false" }}true{{ end -}}
{{- end -}}

{{/*
Takes the root and another Job's value enabled, and is "true" or nothing. The default follows
the check, since a release that turned that off may have the image on only some nodes.
*/}}
{{- define "share-proxy.runsJob" -}}
{{- if not (kindIs "bool" (last .)) -}}
{{- include "share-proxy.checksConfig" (first .) -}}
{{- else if last . -}}
true
{{- end -}}
{{- end -}}

{{- define "share-proxy.syncsConfig" -}}
{{- include "share-proxy.runsJob" (list . (.Values.configSync).enabled) -}}
{{- end -}}

{{/* What the sync Job generates, as JSON with any of the keys classes, policies and controller. The last is for the controller's policies. */}}
{{- define "share-proxy.generated" -}}
{{- $kinds := dict -}}
{{- if and (include "share-proxy.syncsConfig" .) (not .Values.manifests) -}}
{{- if (.Values.dra).enabled }}{{ $_ := set $kinds "classes" true }}{{ end -}}
{{- if (.Values.configSync).policies }}{{ $_ := set $kinds "policies" true }}{{ end -}}
{{- if and $kinds.policies (.Values.controller).enabled (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) -}}
{{- $_ := set $kinds "controller" true -}}
{{- end -}}
{{- end -}}
{{- toJson $kinds -}}
{{- end -}}

{{/* The arguments of share-proxy sync, as a JSON list. */}}
{{- define "share-proxy.syncArgs" -}}
{{- $args := list "sync" "--namespace" .Release.Namespace "--release" .Release.Name "--daemonset" (include "share-proxy.name" .) -}}
{{- range $kind, $_ := include "share-proxy.generated" . | fromJson }}{{ $args = append $args (printf "--%s" $kind) }}{{ end -}}
{{- with (.Values.configSync).largestCard }}{{ $args = concat $args (list "--largest-card" .) }}{{ end -}}
{{- with (.Values.configSync).cardsPerNode }}{{ $args = concat $args (list "--cards-per-node" (int . | toString)) }}{{ end -}}
{{- range (.Values.configSync).names }}{{ $args = concat $args (list "--name" .) }}{{ end -}}
{{- toJson $args -}}
{{- end -}}

{{/* Takes the root and a suffix. A Job's name must fit in a label. */}}
{{- define "share-proxy.jobName" -}}
{{- printf "%s-%s" (include "share-proxy.name" (first .) | trunc (sub 62 (len (last .)) | int) | trimSuffix "-") (last .) -}}
{{- end -}}

{{/*
Takes a hook's events, and writes the annotations of an object that its Job needs.
Helm deletes such an object when the Job has succeeded, and from 3.19 also when it has failed.
*/}}
{{- define "share-proxy.forJob" -}}
helm.sh/hook: {{ . }}
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}

{{/* Where the release's proxies must run, as a JSON list of the terms of a preferred node affinity. */}}
{{- define "share-proxy.preferredNodes" -}}
{{- $labels := list -}}
{{- range $key, $value := include "share-proxy.nodeSelector" . | fromJson -}}
{{- $labels = append $labels (dict "key" $key "operator" "In" "values" (list (toString $value))) -}}
{{- end -}}
{{- $required := ((.Values.affinity).nodeAffinity).requiredDuringSchedulingIgnoredDuringExecution -}}
{{- $terms := list -}}
{{- range ($required).nodeSelectorTerms | default (list dict) -}}
{{- $preference := set (deepCopy .) "matchExpressions" (concat $labels (.matchExpressions | default list)) -}}
{{- $terms = append $terms (dict "weight" 100 "preference" $preference) -}}
{{- end -}}
{{- toJson $terms -}}
{{- end -}}

{{/*
The spec of each Job. It takes root, job (the end of its name), container (a name), args and deadline (in seconds),
and may take a serviceAccount, and a configMap to mount.
*/}}
{{- define "share-proxy.jobSpec" -}}
{{- $values := .root.Values -}}
backoffLimit: 0
# Helm may print no log of a hook, so the Job stays for a while. Its rights do not.
ttlSecondsAfterFinished: 900
activeDeadlineSeconds: {{ .deadline }}
template:
  metadata:
    labels: {{- merge (dict "share-proxy.io/job" .job) ($values.podLabels | default dict) | toYaml | nindent 6 }}
    annotations: {{- $values.podAnnotations | default dict | toYaml | nindent 6 }}
  spec:
    restartPolicy: Never
    {{- with .serviceAccount }}
    serviceAccountName: {{ . }}
    {{- end }}
    automountServiceAccountToken: {{ hasKey . "serviceAccount" }}
    enableServiceLinks: false
    nodeSelector:
      kubernetes.io/os: linux
    tolerations: {{- include "share-proxy.tolerations" .root | nindent 6 }}
    # The image may be only on the GPU nodes, but there may also be none of those just now.
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- include "share-proxy.labels" .root | nindent 16 }}
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution: {{ include "share-proxy.preferredNodes" .root }}
    {{- with $values.imagePullSecrets }}
    imagePullSecrets: {{- toYaml . | nindent 4 }}
    {{- end }}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      seccompProfile: {type: RuntimeDefault}
    containers:
    - name: {{ .container }}
      {{- include "share-proxy.image" .root | nindent 6 }}
      args: {{ toJson .args }}
      resources: {{- $values.resources | default dict | toYaml | nindent 8 }}
      securityContext: {{- include "share-proxy.confined" .root | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- with .configMap }}
      volumeMounts:
      - {name: config, mountPath: /etc/share-proxy, readOnly: true}
    volumes:
    - name: config
      configMap: {name: {{ . }}}
      {{- end }}
{{- end -}}
