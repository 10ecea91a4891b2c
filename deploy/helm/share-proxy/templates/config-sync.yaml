{{- if include "share-proxy.syncsConfig" . -}}
{{- $name := include "share-proxy.name" . -}}
{{- $sync := printf "%s-sync" $name -}}
{{- $generated := include "share-proxy.generated" . | fromJson -}}
{{- $events := "post-install,post-upgrade,post-rollback" -}}
{{- $args := include "share-proxy.syncArgs" . | fromJsonArray -}}
# A Job gets the config to the nodes, and applies its classes and policies. It has its rights only while
# it runs: Helm deletes them, and in case Helm is interrupted, the Job deletes both bindings as it ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "share-proxy.jobName" (list . "sync") }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec: {{- include "share-proxy.jobSpec" (dict "root" . "job" "sync" "container" "sync" "args" $args "deadline" 240 "serviceAccount" $sync) | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $sync }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{- include "share-proxy.forJob" $events | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $sync }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{- include "share-proxy.forJob" $events | nindent 4 }}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $name }}], verbs: [get]}
# A new annotation on a pod makes the kubelet refresh its config.
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [{{ $sync }}], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $sync }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{- include "share-proxy.forJob" $events | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $sync }}}
subjects:
- {kind: ServiceAccount, name: {{ $sync }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $sync }}
  annotations: {{- include "share-proxy.forJob" $events | nindent 4 }}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [list]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [{{ $sync }}], verbs: [get, delete]}
{{- if $generated.classes }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}-dra], verbs: [get]}
# Only the nodes may know the classes' names.
- {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, create, patch, delete]}
{{- end }}
{{- if $generated.policies }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}-policies], verbs: [get]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [create, patch, delete]
  resourceNames:
  {{- range list "pods" "node-name" "claims" "pod-warnings" "claim-warnings" }}
  - {{ $name }}-{{ . }}
  {{- end }}
  # The new config's policies, beside the old ones while the nodes change.
  {{- range list "pods" "node-name" "claims" }}
  - {{ $name }}.next-{{ . }}
  {{- end }}
{{- end }}
{{- if $generated.controller }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}-controller-policies], verbs: [get]}
# The API server lets only those who may read a kind write a policy that takes it as a parameter.
- {apiGroups: [""], resources: [resourcequotas], verbs: [get, list]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [create, patch]
  resourceNames: [{{ $name }}-memory-by-name, {{ $name }}-quota]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [create, patch, delete]
  resourceNames:
  {{- range list "quota-pods" "quota-claims" }}
  - {{ $name }}-{{ . }}
  - {{ $name }}.next-{{ . }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $sync }}
  annotations: {{- include "share-proxy.forJob" $events | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $sync }}}
subjects:
- {kind: ServiceAccount, name: {{ $sync }}, namespace: {{ .Release.Namespace | quote }}}
{{- if $generated.policies }}
---
# This role allows nothing. It owns the Job's policies, so Kubernetes deletes them when the release
# is uninstalled or stops generating them. The role of DRA owns the classes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-policies
{{- end }}
{{- if $generated.controller }}
---
# This one owns the policies that make pods wait for the controller, so they go as soon as that does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-controller-policies
{{- end }}
{{- end }}
