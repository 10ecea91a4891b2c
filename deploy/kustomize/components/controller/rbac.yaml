apiVersion: v1
kind: ServiceAccount
metadata:
  name: share-proxy-controller
  namespace: share-proxy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy-controller
rules:
# To judge where a pod fits, and which pods may go.
- apiGroups: [""]
  resources: [nodes, pods, namespaces, resourcequotas, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csinodes]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates, resourceslices, deviceclasses, devicetaintrules]
  verbs: [list, watch]
# The admission policy allows only share-proxy's own taint, toleration, scheduling gate and annotations.
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [pods/eviction, events]
  verbs: [create]
# To show what a namespace uses of its quota.
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [patch]
# To keep a claim that a quota has counted from being replaced. The admission policy allows only share-proxy's own finalizer.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [patch]
# For memory that a pod asks for by name.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaimtemplates]
  verbs: [create]
# To warn of a quota that no policy enforces.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicybindings]
  verbs: [list]
# No such resource exists. The quota's policy asks for this right of whoever lifts its scheduling gate.
- apiGroups: [share-proxy.io]
  resources: [quotagates]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: share-proxy-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: share-proxy-controller}
subjects:
- {kind: ServiceAccount, name: share-proxy-controller, namespace: share-proxy}
---
# To elect the leader. RBAC cannot limit create to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: share-proxy-controller
  namespace: share-proxy
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [share-proxy-controller]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: share-proxy-controller
  namespace: share-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: share-proxy-controller}
subjects:
- {kind: ServiceAccount, name: share-proxy-controller, namespace: share-proxy}
