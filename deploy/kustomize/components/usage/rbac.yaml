# For the Events that tell a pod's owner of overuse. The admission policy allows no others on pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy-usage
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: share-proxy-usage
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: share-proxy-usage}
subjects:
- {kind: ServiceAccount, name: share-proxy, namespace: share-proxy}
