# Takes away the permission to read Pods. The proxy then polls the kubelet, and releases some cards late.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: ClusterRole, name: share-proxy}
  patch: |-
    - {op: test, path: /rules/2/resources/0, value: pods}
    - {op: remove, path: /rules/2}
