{{- if (.Values.podStatus).enabled -}}
{{- $name := include "share-proxy.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-pod-status
rules:
# The status takes annotations too, and cannot touch a pod's spec. The admission policy allows only the one annotation.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
# No such resource exists. The admission policy asks for this right, so that the proxies of every release have it.
- apiGroups: [share-proxy.io]
  resources: [podannotations]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-pod-status
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-pod-status}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
# Confines each pod's token to the annotation share-proxy.io/gpu, on the pods of its own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-pod-status
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
  - name: is-share-proxy
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
  - name: ownNode
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  validations:
  - message: share-proxy may write only to the pods of the node that its own pod runs on
    expression: variables.ownNode != '' && oldObject.spec.?nodeName == optional.of(variables.ownNode)
  - message: share-proxy may change nothing of a pod but the annotation share-proxy.io/gpu
    expression: >-
      [[dyn(oldObject), dyn(object)], [dyn(object), dyn(oldObject)]].all(p,
        p[0].?status == p[1].?status &&
        p[0].metadata.all(f, f in ['annotations', 'managedFields'] || p[0].metadata[?f] == p[1].metadata[?f]) &&
        p[0].metadata.?annotations.orValue({}).all(k,
          k == 'share-proxy.io/gpu' || p[0].metadata.?annotations[?k] == p[1].metadata.?annotations[?k]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-pod-status
spec:
  policyName: {{ $name }}-pod-status
  validationActions: [Deny]
---
# Keeps all but the proxies and the cluster's admins from changing that annotation. A new pod may have it, as one
# that is restored from YAML does. Readers do not believe that copy, since it lacks the UID that the new pod gets.
# A scheduler can also give a pod any annotation as it binds it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-pod-annotation
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
  matchConditions:
  - name: changes-the-annotation
    expression: object.metadata.?annotations[?'share-proxy.io/gpu'] != oldObject.metadata.?annotations[?'share-proxy.io/gpu']
  validations:
  - message: only share-proxy may change the annotation share-proxy.io/gpu; leave it as it is, and take it out of any YAML that you apply
    reason: Forbidden
    expression: authorizer.group('share-proxy.io').resource('podannotations').check('update').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-pod-annotation
spec:
  policyName: {{ $name }}-pod-annotation
  validationActions: [Deny]
{{- end }}
