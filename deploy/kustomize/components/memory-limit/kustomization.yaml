# For offers with a memoryLimit: lets the proxy read the node's cgroups. That is all that NVIDIA's cards need.
# AMD's and Intel's need the component memory-limit-dmem.
# Under cgroup v1 each controller is a mount of its own, which only recursiveReadOnly makes read-only.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |-
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: share-proxy, namespace: share-proxy}
    spec:
      template:
        spec:
          volumes:
          - name: cgroup
            hostPath: {path: /sys/fs/cgroup, type: Directory}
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
            env: [{name: SHARE_PROXY_CGROUP_DIR, value: /host/cgroup}]
            volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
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
            env: [{name: SHARE_PROXY_CGROUP_DIR, value: /host/cgroup}]
            volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
