# Measures what each pod uses. It puts the whole pod in the host's PID namespace, and adds no capability.
# AMD's and Intel's cards also need the component usage-drm.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
patches:
- target: {kind: DaemonSet, name: share-proxy}
  patch: |-
    - {op: add, path: /spec/template/spec/hostPID, value: true}
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component!=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/initContainers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/initContainers/0/env/-, value: {name: SHARE_PROXY_USAGE, value: "true"}}
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/containers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: SHARE_PROXY_USAGE, value: "true"}}
