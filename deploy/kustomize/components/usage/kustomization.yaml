# Measures what each pod uses. It puts the whole pod in the host's PID namespace, and adds no capability.
# AMD's and Intel's cards also need the component usage-drm.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: share-proxy}
  patch: |-
    - {op: add, path: /spec/template/spec/hostPID, value: true}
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
            env: [{name: SHARE_PROXY_USAGE, value: "true"}]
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
            env: [{name: SHARE_PROXY_USAGE, value: "true"}]
