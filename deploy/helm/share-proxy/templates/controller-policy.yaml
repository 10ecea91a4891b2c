{{- if and (.Values.controller).enabled .Values.admissionPolicy.enabled -}}
# Confines the controller's token, with which it could otherwise change any pod's image or any Node's labels.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy-controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, pods]}
    - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims]}
  matchConditions:
  - name: is-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:share-proxy-controller'
  variables:
  - name: isNode
    expression: request.resource.resource == 'nodes'
  - name: ownAnnotations
    expression: "variables.isNode ? ['share-proxy.io/reservation', 'share-proxy.io/evictions'] : ['share-proxy.io/idle-warning']"
  - name: before
    expression: dyn(oldObject)
  - name: after
    expression: dyn(object)
  validations:
  - message: share-proxy-controller may change only a Node's annotations share-proxy.io/reservation and share-proxy.io/evictions, and a pod's share-proxy.io/idle-warning
    expression: >-
      [[variables.before, variables.after], [variables.after, variables.before]].all(p,
        p[0].metadata.?annotations.orValue({}).all(k,
          k in variables.ownAnnotations || p[0].metadata.?annotations[?k] == p[1].metadata.?annotations[?k]))
  # With the effect NoExecute, the taint would evict the node's pods past their disruption budgets.
  - message: share-proxy-controller may change only the taint share-proxy.io/reserved, and set it only as NoSchedule
    expression: >-
      variables.before.spec.?taints.orValue([]).filter(t, t.key != 'share-proxy.io/reserved') ==
      variables.after.spec.?taints.orValue([]).filter(t, t.key != 'share-proxy.io/reserved') &&
      variables.after.spec.?taints.orValue([]).all(t,
        t.key != 'share-proxy.io/reserved' || t.effect == 'NoSchedule' || t in variables.before.spec.?taints.orValue([]))
  # Kubernetes itself lets nobody remove a toleration, or add a gate.
  - message: share-proxy-controller may let a pod tolerate only the taint share-proxy.io/reserved that has the pod's own UID
    expression: >-
      variables.after.spec.?tolerations.orValue([]).all(t, t in variables.before.spec.?tolerations.orValue([]) ||
        t.?key.orValue('') == 'share-proxy.io/reserved' && t.?value.orValue('') == variables.before.metadata.uid &&
        t.?effect.orValue('') == 'NoSchedule')
  - message: share-proxy-controller may remove only the scheduling gate share-proxy.io/quota
    expression: >-
      variables.before.spec.?schedulingGates.orValue([]).all(g,
        g.name == 'share-proxy.io/quota' || g in variables.after.spec.?schedulingGates.orValue([]))
  - message: share-proxy-controller may not change any other part of a Node, a pod or a claim
    expression: >-
      variables.before.metadata.?finalizers.orValue([]).filter(f, f != 'share-proxy.io/quota' || request.resource.resource != 'resourceclaims') ==
      variables.after.metadata.?finalizers.orValue([]).filter(f, f != 'share-proxy.io/quota' || request.resource.resource != 'resourceclaims') &&
      [[variables.before, variables.after], [variables.after, variables.before]].all(p,
        p[0].metadata.all(f, f in ['annotations', 'finalizers', 'generation', 'managedFields'] || p[0].metadata[?f] == p[1].metadata[?f]) &&
        p[0].spec.all(f, f in ['taints', 'tolerations', 'schedulingGates'] || p[0].spec[?f] == p[1].spec[?f]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy-controller
spec:
  policyName: share-proxy-controller
  validationActions: [Deny]
{{- end }}
