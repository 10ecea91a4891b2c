apiVersion: v1
kind: ServiceAccount
metadata:
  name: share-proxy
  namespace: share-proxy
automountServiceAccountToken: false
---
# RBAC cannot say "its own Node only"; the admission policy does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, watch]
# Labels and annotations are written through the status too, which cannot touch a Node's spec.
- apiGroups: [""]
  resources: [nodes/status]
  verbs: [patch]
# The proxy asks only for its own node's pods, to learn when they end. RBAC cannot limit it to those.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# For Events about its Node, and about a pod's use or faulty device. The admission policy allows no others.
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: share-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: share-proxy}
subjects:
- {kind: ServiceAccount, name: share-proxy, namespace: share-proxy}
