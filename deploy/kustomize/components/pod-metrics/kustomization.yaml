# With the component usage, serves metrics for each pod. Whoever can reach port 9410 then learns pods' names.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component!=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/initContainers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/initContainers/0/env/-, value: {name: SHARE_PROXY_POD_METRICS, value: "true"}}
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/containers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: SHARE_PROXY_POD_METRICS, value: "true"}}
