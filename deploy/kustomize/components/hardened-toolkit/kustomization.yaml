# For toolkits that ignore NVIDIA_VISIBLE_DEVICES in unprivileged containers. To the toolkit, a
# container with SYS_ADMIN is a privileged one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component!=standalone"}
  patch: |-
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: share-proxy, namespace: share-proxy}
    spec:
      template:
        spec:
          initContainers:
          - name: share-proxy
            securityContext:
              allowPrivilegeEscalation: true
              capabilities: {add: [SYS_ADMIN]}
          containers:
          - name: vendor
            securityContext:
              allowPrivilegeEscalation: true
              capabilities: {add: [SYS_ADMIN]}
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component=standalone"}
  patch: |-
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: share-proxy, namespace: share-proxy}
    spec:
      template:
        spec:
          containers:
          - name: share-proxy
            securityContext:
              allowPrivilegeEscalation: true
              capabilities: {add: [SYS_ADMIN]}
