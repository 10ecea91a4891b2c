{{- if dig "configCheck" "enabled" true .Values.AsMap -}}
{{- $name := printf "%s-config-check" (include "share-proxy.name" . | trunc 50 | trimSuffix "-") -}}
{{- $strict := ternary (dig "configCheck" "strict" true .Values.AsMap) (.Values.configCheck).strictOnInstall .Release.IsUpgrade -}}
# A template cannot run the proxy's parser, so a Job does, before Helm changes anything. A Job that
# has failed stays until the next attempt, and its log has the mistakes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data: {{- dict "config.yaml" (include "share-proxy.config" .) | toYaml | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- .Values.podLabels | default dict | toYaml | nindent 8 }}
      annotations: {{- .Values.podAnnotations | default dict | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations: {{- include "share-proxy.tolerations" . | nindent 8 }}
      # The image may be only on the GPU nodes, but there may also be none of those just now.
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "share-proxy.labels" . | nindent 18 }}
        {{- with .Values.nodeSelector }}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              {{- range $key, $value := . }}
              - {key: {{ $key | quote }}, operator: In, values: [{{ $value | quote }}]}
              {{- end }}
        {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 6 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: check
        {{- include "share-proxy.image" . | nindent 8 }}
        args: [plan, --config, /etc/share-proxy/config.yaml{{ if $strict }}, --strict{{ end }}]
        resources: {{- .Values.resources | default dict | toYaml | nindent 10 }}
        securityContext: {{- include "share-proxy.confined" . | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: config, mountPath: /etc/share-proxy, readOnly: true}
      volumes:
      - name: config
        configMap: {name: {{ $name }}}
{{- end }}
