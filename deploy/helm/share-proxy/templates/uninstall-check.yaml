{{- if include "share-proxy.runsJob" (list . (.Values.uninstallCheck).enabled) -}}
{{- $name := include "share-proxy.jobName" (list . "uninstall-check") -}}
{{- $account := printf "%s-uninstall-check" (include "share-proxy.name" .) -}}
{{- $labels := list -}}
{{- range $key, $value := include "share-proxy.nodeSelector" . | fromJson }}{{ $labels = append $labels (printf "%s=%s" $key $value) }}{{ end -}}
{{- $args := list "stuck-pods" "--namespace" .Release.Namespace "--daemonset" (include "share-proxy.name" .) "--node-selector" (join "," $labels) -}}
# A Job names the pods that are stuck without the proxy. It runs after the deletion, because a pre-delete
# hook whose pod cannot start would leave the release in the state uninstalling.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec: {{- include "share-proxy.jobSpec" (dict "root" . "job" "uninstall-check" "container" "check" "args" $args "deadline" 60 "serviceAccount" $account) | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{- include "share-proxy.forJob" "post-delete" | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $account }}
  annotations: {{- include "share-proxy.forJob" "post-delete" | nindent 4 }}
rules:
- {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $account }}
  annotations: {{- include "share-proxy.forJob" "post-delete" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $account }}}
subjects:
- {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
