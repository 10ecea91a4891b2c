# As memory-limit, for AMD's and Intel's cards, whose limits the proxy writes to each pod's dmem.max.
# A mount cannot be writable for one file only, so the proxy could then change any cgroup of the node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../memory-limit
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
            volumeMounts:
            - {mountPath: /host/cgroup, readOnly: null, recursiveReadOnly: null}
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
            volumeMounts:
            - {mountPath: /host/cgroup, readOnly: null, recursiveReadOnly: null}
