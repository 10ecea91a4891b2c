# With the component usage, serves metrics for each pod. Whoever can reach port 9410 then learns pods' names.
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
            env: [{name: SHARE_PROXY_POD_METRICS, value: "true"}]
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
            env: [{name: SHARE_PROXY_POD_METRICS, value: "true"}]
