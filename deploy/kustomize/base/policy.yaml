# Confines each pod's token to its own Node, and there to what share-proxy publishes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
  - name: is-share-proxy
    expression: request.userInfo.username == 'system:serviceaccount:share-proxy:share-proxy'
  variables:
  - name: ownNode
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  - name: isEvent
    expression: request.resource.resource == 'events'
  - name: before
    expression: dyn(oldObject)
  - name: after
    expression: dyn(object)
  validations:
  # A policy cannot look up a pod's node, so an Event on a pod must at least name its sender.
  - message: share-proxy may write only about the Node that its pod runs on, and about a pod's use of GPU memory or its faulty device
    expression: >-
      variables.isEvent
      ? variables.after.involvedObject.kind == 'Node' && variables.after.involvedObject.name == variables.ownNode ||
        variables.after.involvedObject.kind == 'Pod' && variables.after.?source.?host.orValue('') == variables.ownNode &&
        variables.after.?reason.orValue('') in
        ['GPUMemoryOveruse', 'GPUMemoryKilled', 'GPUMemoryLoan', 'GPUMemoryLimitNotHeld', 'DeviceFaulty']
      : variables.after.metadata.name == variables.ownNode
  - message: share-proxy may change only the labels share-proxy.io/sharing, share-proxy.io/memory-limit and share-proxy.io/product.*
    expression: >-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,
        p[0].metadata.?labels.orValue({}).all(k,
          k in ['share-proxy.io/sharing', 'share-proxy.io/memory-limit'] || k.startsWith('share-proxy.io/product.') ||
          p[1].metadata.?labels[?k] == p[0].metadata.?labels[?k]))
  - message: share-proxy may change only the annotations share-proxy.io/cards, share-proxy.io/devices.* and share-proxy.io/sum.memory.*
    expression: >-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,
        p[0].metadata.?annotations.orValue({}).all(k,
          k == 'share-proxy.io/cards' || k.startsWith('share-proxy.io/devices.') || k.startsWith('share-proxy.io/sum.memory.') ||
          p[1].metadata.?annotations[?k] == p[0].metadata.?annotations[?k]))
  - message: share-proxy may change only the counts of extended resources
    expression: >-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,
        ['capacity', 'allocatable'].all(f, p[0].status[?f].orValue({}).all(k,
          (k.contains('/') && !k.contains('kubernetes.io/')) || p[1].status[?f][?k] == p[0].status[?f][?k])))
  - message: share-proxy may not change any other part of a Node
    expression: >-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,
        p[0].?spec == p[1].?spec &&
        p[0].metadata.?finalizers == p[1].metadata.?finalizers &&
        p[0].metadata.?ownerReferences == p[1].metadata.?ownerReferences &&
        p[0].status.all(f, f in ['capacity', 'allocatable'] || p[0].status[?f] == p[1].status[?f]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy
spec:
  policyName: share-proxy
  validationActions: [Deny]
