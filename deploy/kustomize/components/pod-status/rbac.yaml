apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy-pod-status
rules:
# The status takes annotations too, and cannot touch a pod's spec. The admission policy allows only the one annotation.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
# No such resource exists. The admission policy asks for this right, so that the proxies of every release have it.
- apiGroups: [share-proxy.io]
  resources: [podannotations]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: share-proxy-pod-status
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: share-proxy-pod-status}
subjects:
- {kind: ServiceAccount, name: share-proxy, namespace: share-proxy}
