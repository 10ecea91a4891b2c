{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "share-proxy.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.podMonitor.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels: {{- include "share-proxy.labels" . | nindent 6 }}
  podMetricsEndpoints:
  - port: http
    # The metrics of single pods keep their own namespace and pod, in place of the proxy's.
    honorLabels: true
    relabelings:
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if and .Values.podMonitor.enabled (.Values.controller).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: share-proxy-controller
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.podMonitor.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: share-proxy-controller
  podMetricsEndpoints:
  - port: metrics
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "share-proxy.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.prometheusRule.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- (.Files.Get "files/prometheusrule.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
