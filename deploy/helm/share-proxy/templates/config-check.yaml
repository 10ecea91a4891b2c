{{- if include "share-proxy.checksConfig" . -}}
{{- $name := include "share-proxy.jobName" (list . "config-check") -}}
{{- /* An image that is too old for this chart lacks sync, and so stops the upgrade here too. */ -}}
{{- $args := concat (include "share-proxy.syncArgs" . | fromJsonArray) (list "--check" "/etc/share-proxy/config.yaml") -}}
{{- if ternary (dig "configCheck" "strict" true .Values.AsMap) (.Values.configCheck).strictOnInstall .Release.IsUpgrade -}}
{{- $args = append $args "--strict" -}}
{{- end -}}
# A template cannot run the proxy's parser, so a Job does, before Helm changes anything. Its log has the mistakes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{- include "share-proxy.forJob" "pre-install,pre-upgrade" | nindent 4 }}
data: {{- dict "config.yaml" (include "share-proxy.config" .) | toYaml | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-failed
spec: {{- include "share-proxy.jobSpec" (dict "root" . "job" "config-check" "container" "check" "args" $args "deadline" 240 "configMap" $name) | nindent 2 }}
{{- end }}
