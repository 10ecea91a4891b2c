apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy-user-access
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
  name: share-proxy-user-access
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: share-proxy-user-access}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
