# Takes NVIDIA's plugin and settings out of the base, to make room for another vendor's.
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
          initContainers:
          - name: share-proxy
            env:
            - {name: SHARE_PROXY_SERVES_NVIDIA, $patch: delete}
            - {name: NVIDIA_VISIBLE_DEVICES, $patch: delete}
            - {name: NVIDIA_DRIVER_CAPABILITIES, $patch: delete}
          containers:
          - {name: vendor, $patch: delete}
