# For toolkits that ignore NVIDIA_VISIBLE_DEVICES in unprivileged containers. To the toolkit, a
# container with SYS_ADMIN is a privileged one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component!=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/initContainers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/initContainers/0/securityContext/capabilities/add/-, value: SYS_ADMIN}
    - {op: add, path: /spec/template/spec/initContainers/0/securityContext/allowPrivilegeEscalation, value: true}
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/containers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SYS_ADMIN}
    - {op: add, path: /spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation, value: true}
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component!=standalone"}
  patch: |-
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: share-proxy, namespace: share-proxy}
    spec:
      template:
        spec:
          containers:
          - name: vendor
            securityContext:
              allowPrivilegeEscalation: true
              capabilities: {add: [SYS_ADMIN]}
