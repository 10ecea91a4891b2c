{{- if (.Values.controller).enabled -}}
{{- /* After --reuse-values, any of these values can be missing, so the defaults are repeated here. */ -}}
{{- $controller := .Values.controller -}}
{{- $resources := dig "resources" (dict "requests" (dict "cpu" "50m" "memory" "360Mi")) $controller -}}
{{- $labels := dict "app.kubernetes.io/name" "share-proxy-controller" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: share-proxy-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ dig "replicas" 2 $controller | int }}
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- with dig "priorityClassName" "system-cluster-critical" $controller }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      serviceAccountName: share-proxy-controller
      enableServiceLinks: false
      nodeSelector: {{- dig "nodeSelector" (dict "kubernetes.io/os" "linux") $controller | toYaml | nindent 8 }}
      tolerations: {{- include "share-proxy.andReserved" ($controller.tolerations | default list) | nindent 8 }}
      {{- with $controller.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- toYaml $labels | nindent 12 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 6 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: share-proxy-controller
        {{- include "share-proxy.image" . | nindent 8 }}
        command: [/usr/bin/share-proxy-controller]
        args:
        - --dry-run={{ dig "dryRun" false $controller }}
        - --wait={{ dig "wait" "30s" $controller }}
        - --max-evictions-per-hour={{ dig "maxEvictionsPerHour" 60 $controller | int }}
        {{- if ($resources.requests).memory }}
        env:
        # Go collects garbage more often as its memory nears the request.
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: requests.memory}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 9411}
        - {name: probes, containerPort: 9412}
        startupProbe:
          httpGet: {path: /livez, port: probes}
          periodSeconds: 1
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /livez, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{- toYaml $resources | nindent 10 }}
        securityContext: {{- include "share-proxy.confined" . | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
