# With the component usage, lets "overuse: kill" and "overuse: reclaim" signal any user's process. The runtime's
# AppArmor profile would forbid that for processes that have another profile, or none.
# A merge would replace the list of capabilities, so this appends by position. List it after
# hardened-toolkit, and before any patch that adds a container or replaces the securityContext.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component!=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/initContainers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/initContainers/0/securityContext/capabilities/add/-, value: KILL}
    - {op: add, path: /spec/template/spec/initContainers/0/securityContext/appArmorProfile, value: {type: Unconfined}}
- target: {kind: DaemonSet, name: share-proxy, labelSelector: "app.kubernetes.io/component=standalone"}
  patch: |-
    - {op: test, path: /spec/template/spec/containers/0/name, value: share-proxy}
    - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: KILL}
    - {op: add, path: /spec/template/spec/containers/0/securityContext/appArmorProfile, value: {type: Unconfined}}
