{{- include "share-proxy.check" . -}}
{{- $vendors := .Values.vendors -}}
{{- $strategy := include "share-proxy.listStrategy" $vendors.nvidia -}}
{{- $wait := (.Values.gpuOperator).waitForToolkit -}}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" "share-proxy" -}}
{{- if (.Values.gpuOperator).nri -}}
{{- $_ := set $annotations "nvidia.cdi.k8s.io/container.share-proxy" "management.nvidia.com/gpu=all" -}}
{{- end -}}
{{- $outlastWorkloads := dict "cluster-autoscaler.kubernetes.io/enable-ds-eviction" "false" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "share-proxy.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "share-proxy.labels" . | nindent 4 }}
    {{- if .Values.standalone }}
    app.kubernetes.io/component: standalone
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "share-proxy.labels" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two plugins under one name make the kubelet drop both.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels: {{- merge (include "share-proxy.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{- merge $annotations (.Values.podAnnotations | default dict) $outlastWorkloads | toYaml | nindent 8 }}
    spec:
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      serviceAccountName: {{ include "share-proxy.name" . }}
      # Only the proxy mounts a token; the vendor's container gets none.
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if (.Values.usage).enabled }}
      hostPID: true
      {{- end }}
      nodeSelector: {{- include "share-proxy.nodeSelector" . | fromJson | toYaml | nindent 8 }}
      tolerations: {{- include "share-proxy.tolerations" . | nindent 8 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 6 }}
      {{- end }}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      {{- if or $wait (not .Values.standalone) }}
      initContainers:
      {{- end }}
      {{- if $wait }}
      {{- include "share-proxy.waitForToolkit" . | nindent 6 }}
      {{- end }}
      {{- if .Values.standalone }}
      containers: {{- include "share-proxy.container" . | nindent 6 }}
      {{- else }}
      {{- include "share-proxy.container" . | nindent 6 }}
      containers:
      {{- range $name, $vendor := $vendors }}
      {{- if $vendor.enabled }}
      {{- include (printf "share-proxy.%s" $name) $vendor | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- end }}
      {{- with .Values.extraContainers }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      volumes:
      {{- if not .Values.standalone }}
      - name: vendor
        emptyDir: {}
      {{- end }}
      - name: device-plugins
        hostPath: {path: {{ .Values.kubelet.devicePluginsDir | quote }}, type: Directory}
      - name: pod-resources
        hostPath: {path: {{ .Values.kubelet.podResourcesDir | quote }}, type: Directory}
      - name: config
        # If it is deleted, the proxy still starts, from its copy of the last good config.
        configMap: {name: {{ include "share-proxy.name" . }}, optional: true}
      - name: state
        hostPath: {path: {{ .Values.stateDir | default (printf "/var/lib/%s" (include "share-proxy.name" .)) | quote }}, type: DirectoryOrCreate}
      - name: token
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - configMap:
              name: kube-root-ca.crt
              items:
              - {key: ca.crt, path: ca.crt}
      {{- if $wait }}
      - name: validations
        hostPath: {path: /run/nvidia/validations, type: DirectoryOrCreate}
      {{- end }}
      {{- if eq $strategy "volume-mounts" }}
      - name: all-gpus
        hostPath: {path: /dev/null, type: CharDevice}
      {{- else if hasPrefix "cdi-" $strategy }}
      - name: driver-root
        hostPath: {path: {{ $vendors.nvidia.driverRoot | default "/" | quote }}, type: Directory}
      {{- end }}
      {{- if $vendors.amd.enabled }}
      - name: sys
        hostPath: {path: /sys, type: Directory}
      {{- end }}
      {{- if $vendors.intel.enabled }}
      - name: dri
        hostPath: {path: /dev/dri, type: Directory}
      - name: drm
        hostPath: {path: /sys/class/drm, type: Directory}
      {{- end }}
      {{- if (.Values.dra).enabled }}
      - name: dra-registry
        hostPath: {path: {{ .Values.kubelet.pluginRegistryDir | default "/var/lib/kubelet/plugins_registry" | quote }}, type: Directory}
      - name: dra-plugin
        hostPath: {path: /var/lib/kubelet/plugins/share-proxy.io, type: DirectoryOrCreate}
      {{- end }}
      {{- if or $vendors.intel.enabled (.Values.dra).enabled (hasPrefix "cdi-" $strategy) }}
      - name: cdi
        hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
      {{- end }}
      {{- if (.Values.memoryLimit).enabled }}
      - name: cgroup
        hostPath: {path: /sys/fs/cgroup, type: Directory}
      {{- end }}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
