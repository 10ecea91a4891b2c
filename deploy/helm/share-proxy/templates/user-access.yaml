{{- if (.Values.userAccess).enabled -}}
{{- $name := printf "%s-user-access" (include "share-proxy.name" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
# A Node's summary describes its cards, and names no workload.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list]
# To tell which card a claim has, and whether a node still publishes its devices.
- apiGroups: [resource.k8s.io]
  resources: [resourceslices]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
{{- range .Values.userAccess.groups | default (list "system:authenticated") }}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ . | quote }}}
{{- end }}
{{- end }}
