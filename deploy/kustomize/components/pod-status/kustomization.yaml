# Writes each GPU pod's booking into its annotation share-proxy.io/gpu, which kubectl share-proxy top shows.
# With the component usage, that also has its use. It needs the Pod watch.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml, policy.yaml]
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
            env: [{name: SHARE_PROXY_POD_STATUS, value: "true"}]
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
            env: [{name: SHARE_PROXY_POD_STATUS, value: "true"}]
