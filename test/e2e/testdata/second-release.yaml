# The second release's overlay dra with its components usage and overuse, as rendered. Every later image must run under it.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    pod-security.kubernetes.io/enforce: privileged
  name: share-proxy
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  name: share-proxy
  namespace: share-proxy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: share-proxy-events
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - watch
- apiGroups:
  - ""
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy-dra
rules:
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceslices
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  verbs:
  - get
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: share-proxy-usage
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: share-proxy-events
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: share-proxy-events
subjects:
- kind: ServiceAccount
  name: share-proxy
  namespace: share-proxy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: share-proxy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: share-proxy
subjects:
- kind: ServiceAccount
  name: share-proxy
  namespace: share-proxy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: share-proxy-dra
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: share-proxy-dra
subjects:
- kind: ServiceAccount
  name: share-proxy
  namespace: share-proxy
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: share-proxy-usage
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: share-proxy-usage
subjects:
- kind: ServiceAccount
  name: share-proxy
  namespace: share-proxy
---
apiVersion: v1
data:
  config.yaml: |
    # The scheduler knows each card, so these offers can share cards without a race.
    version: v1
    rules:
    - from: nvidia.com/gpu
      via: dra
      offer:
      - {name: nvidia.com/gpu}
      - {name: nvidia.com/sharedgpu, replicas: 4}
      - {name: nvidia.com/gpu-10gb, replicaMemory: 10Gi}
      - {name: nvidia.com/gpu-memory, memoryUnit: 1Gi}
kind: ConfigMap
metadata:
  name: share-proxy
  namespace: share-proxy
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:share-proxy:share-proxy'
    name: is-share-proxy
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - nodes
      - nodes/status
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - events
  validations:
  - expression: |-
      variables.isEvent ? variables.after.involvedObject.kind == 'Node' && variables.after.involvedObject.name == variables.ownNode ||

        variables.after.involvedObject.kind == 'Pod' && variables.after.?source.?host.orValue('') == variables.ownNode &&
        variables.after.?reason.orValue('') in ['GPUMemoryOveruse', 'GPUMemoryKilled']
      : variables.after.metadata.name == variables.ownNode
    message: share-proxy may write only about the Node that its pod runs on, and about
      a pod's use of GPU memory
  - expression: |-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,

        p[0].metadata.?labels.orValue({}).all(k,
          k == 'share-proxy.io/sharing' || k.startsWith('share-proxy.io/product.') ||
          p[1].metadata.?labels[?k] == p[0].metadata.?labels[?k]))
    message: share-proxy may change only the labels share-proxy.io/sharing and share-proxy.io/product.*
  - expression: |-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,

        p[0].metadata.?annotations.orValue({}).all(k,
          k == 'share-proxy.io/cards' || k.startsWith('share-proxy.io/devices.') || k.startsWith('share-proxy.io/sum.memory.') ||
          p[1].metadata.?annotations[?k] == p[0].metadata.?annotations[?k]))
    message: share-proxy may change only the annotations share-proxy.io/cards, share-proxy.io/devices.*
      and share-proxy.io/sum.memory.*
  - expression: |-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,

        ['capacity', 'allocatable'].all(f, p[0].status[?f].orValue({}).all(k,
          (k.contains('/') && !k.contains('kubernetes.io/')) || p[1].status[?f][?k] == p[0].status[?f][?k])))
    message: share-proxy may change only the counts of extended resources
  - expression: |-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,

        p[0].?spec == p[1].?spec &&
        p[0].metadata.?finalizers == p[1].metadata.?finalizers &&
        p[0].metadata.?ownerReferences == p[1].metadata.?ownerReferences &&
        p[0].status.all(f, f in ['capacity', 'allocatable'] || p[0].status[?f] == p[1].status[?f]))
    message: share-proxy may not change any other part of a Node
  variables:
  - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    name: ownNode
  - expression: request.resource.resource == 'events'
    name: isEvent
  - expression: dyn(oldObject)
    name: before
  - expression: dyn(object)
    name: after
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-claim-warnings
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: |-
      !('resource.kubernetes.io/extended-resource-claim' in dyn(object).?metadata.?annotations.orValue({})) &&
      [dyn((request.resource.resource == 'resourceclaims' ? dyn(object).?spec : dyn(object).?spec.?spec).?devices.?requests.orValue([]))].exists(requests,
        requests != null && requests.exists(r,
          (r.?firstAvailable.orValue([]) + [r.?exactly.orValue({})]).exists(o, o.?deviceClassName.orValue('') in ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"])))
    name: uses-share-proxy
  matchConstraints:
    resourceRules:
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - resourceclaims
      - resourceclaimtemplates
  validations:
  - expression: size(variables.twoNames) == 0
    messageExpression: string(variables.twoNames[0])
  variables:
  - expression: '["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"]'
    name: ours
  - expression: '(request.resource.resource == ''resourceclaims'' ? dyn(object).?spec
      : dyn(object).?spec.?spec).?devices.value()'
    name: devices
  - expression: |-
      variables.devices.requests.map(r, (has(r.exactly) ? [r.exactly] : r.firstAvailable).map(o, {
        'request': dyn(r.name),
        'class': dyn(o.deviceClassName in variables.ours ? o.deviceClassName : ""),
        'count': dyn([int(o.?count.orValue(1)), 1000000].min()),
        'bytes': dyn(int([quantity(string(o.?capacity.?requests[?"memory"].orValue('0'))).asApproximateFloat(), 1e15].min())),
        'picky': dyn(has(o.selectors) || has(o.tolerations) || o.?adminAccess.orValue(false) || o.?allocationMode.orValue('') == 'All')
      }))
    name: requests
  - expression: variables.ours.filter(class, variables.requests.exists(r, r.exists(o,
      o.class == class)))
    name: classes
  - expression: |-
      {
        "share-proxy.nvidia.com.gpu": ["share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"],
        "share-proxy.nvidia.com.gpu-10gb": ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"],
        "share-proxy.nvidia.com.gpu-memory": ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.sharedgpu"],
        "share-proxy.nvidia.com.sharedgpu": ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory"]
      }
    name: sameCard
  - expression: variables.classes.filter(class, variables.requests.exists(r, r.all(o,
      o.class == class)))
    name: required
  - expression: |-
      variables.required.map(a, variables.required.filter(b, b in variables.sameCard[a]).map(b,
        '%s and %s are offers of the same cards, so they may need a card each, and a container that has both may see only one; ask for one class'
        .format([a, b]))
      ).filter(found, size(found) > 0).map(found, found[0])
    name: twoNames
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-claims
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: |-
      !('resource.kubernetes.io/extended-resource-claim' in dyn(object).?metadata.?annotations.orValue({})) &&
      [dyn((request.resource.resource == 'resourceclaims' ? dyn(object).?spec : dyn(object).?spec.?spec).?devices.?requests.orValue([]))].exists(requests,
        requests != null && requests.exists(r,
          (r.?firstAvailable.orValue([]) + [r.?exactly.orValue({})]).exists(o, o.?deviceClassName.orValue('') in ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"])))
    name: uses-share-proxy
  matchConstraints:
    resourceRules:
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - resourceclaims
      - resourceclaimtemplates
  validations:
  - expression: size(variables.tooManyRequests) == 0
    messageExpression: string(variables.tooManyRequests[0])
  - expression: size(variables.tooManyDevices) == 0
    messageExpression: string(variables.tooManyDevices[0])
  - expression: size(variables.tooManyKinds) == 0
    messageExpression: string(variables.tooManyKinds[0])
  variables:
  - expression: '["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"]'
    name: ours
  - expression: '(request.resource.resource == ''resourceclaims'' ? dyn(object).?spec
      : dyn(object).?spec.?spec).?devices.value()'
    name: devices
  - expression: |-
      variables.devices.requests.map(r, (has(r.exactly) ? [r.exactly] : r.firstAvailable).map(o, {
        'request': dyn(r.name),
        'class': dyn(o.deviceClassName in variables.ours ? o.deviceClassName : ""),
        'count': dyn([int(o.?count.orValue(1)), 1000000].min()),
        'bytes': dyn(int([quantity(string(o.?capacity.?requests[?"memory"].orValue('0'))).asApproximateFloat(), 1e15].min())),
        'picky': dyn(has(o.selectors) || has(o.tolerations) || o.?adminAccess.orValue(false) || o.?allocationMode.orValue('') == 'All')
      }))
    name: requests
  - expression: variables.ours.filter(class, variables.requests.exists(r, r.exists(o,
      o.class == class)))
    name: classes
  - expression: |-
      {
        "share-proxy.nvidia.com.gpu": [14,10,9,8,8,7,7],
        "share-proxy.nvidia.com.gpu-10gb": [3,2],
        "share-proxy.nvidia.com.gpu-memory": [13,7,5,5,5],
        "share-proxy.nvidia.com.sharedgpu": [5,4,4,4]
      }
    name: most
  - expression: |-
      {
        "": [0],
        "share-proxy.nvidia.com.gpu": [0,32,52,65,73,78,79,80,80,90,100,110,120,130,140,150],
        "share-proxy.nvidia.com.gpu-10gb": [0,73,135,192],
        "share-proxy.nvidia.com.gpu-memory": [0,32,52,65,73,78,79,80,80,90,100,110,120,130,140,150],
        "share-proxy.nvidia.com.sharedgpu": [0,50,90,124,153,179]
      }
    name: choices
  - expression: |-
      {
        "": 135,
        "share-proxy.nvidia.com.gpu": 129,
        "share-proxy.nvidia.com.gpu-10gb": 102,
        "share-proxy.nvidia.com.gpu-memory": 129,
        "share-proxy.nvidia.com.sharedgpu": 120
      }
    name: steps
  - expression: |-
      variables.classes.map(class, {
        'class': dyn(class),
        'counts': dyn(variables.requests.map(r, r.map(o, o.class == class ? int(o.count) : 0).max()).filter(n, n > 0))
      })
    name: searched
  - expression: |-
      !has(variables.devices.constraints) && (size(variables.requests) == 1 ||
        variables.requests.all(r, size(r) == 1 && !r[0].picky && r[0].class == variables.classes[0]))
    name: alike
  - expression: variables.requests.map(r, (r.map(o, int(variables.choices[o.class][[int(o.count),
      size(variables.choices[o.class]) - 1].min()])).max() + 10 * (size(r) - 1))).sum()
    name: allChoices
  - expression: |-
      variables.searched.filter(a, size(a.counts) > size(variables.most[a.class])).map(a,
        '%d requests ask for %s, and more than %d could stall the scheduler; join some of them into one request with a count'
        .format([size(a.counts), a.class, size(variables.most[a.class])]))
    name: tooManyRequests
  - expression: |-
      variables.searched.filter(a, size(a.counts) <= size(variables.most[a.class]) && a.counts.sum() > variables.most[a.class][size(a.counts) - 1]).map(a,
        'the claim asks for %d of %s in %d request(s), and more than %d could stall the scheduler; ask for fewer, or for a class with larger shares'
        .format([a.counts.sum(), a.class, size(a.counts), variables.most[a.class][size(a.counts) - 1]]))
    name: tooManyDevices
  - expression: |-
      variables.alike || variables.requests.all(r, r.all(last,
        variables.allChoices - (r.map(o, int(variables.choices[o.class][[int(o.count), size(variables.choices[o.class]) - 1].min()])).max() + 10 * (size(r) - 1))
        + int(variables.choices[last.class][[int(last.count - 1), size(variables.choices[last.class]) - 1].min()]) <= variables.steps[last.class])) ? [] :
      ['the claim asks for so many devices with different classes, selectors or constraints that it could stall the scheduler; ask for fewer, or make its requests alike']
    name: tooManyKinds
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy-dra
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:share-proxy:share-proxy'
    name: is-share-proxy
  matchConstraints:
    resourceRules:
    - apiGroups:
      - resource.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - resourceslices
  validations:
  - expression: |-
      [dyn(object), dyn(oldObject)].all(s, s == null ||

        s.spec.driver == 'share-proxy.io' && s.spec.pool.name == variables.ownNode && s.spec.?nodeName == optional.of(variables.ownNode))
    message: share-proxy may write only its own driver's ResourceSlices, for the Node
      that its pod runs on
  variables:
  - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    name: ownNode
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-pod-warnings
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: |-
      (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.?containers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, name in ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"]))
    name: uses-share-proxy
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  validations:
  - expression: size(variables.twoNames) == 0
    messageExpression: string(variables.twoNames[0])
  - expression: size(variables.preempts) == 0
    messageExpression: string(variables.preempts[0])
  - expression: size(variables.skipsScheduler) == 0
    messageExpression: string(variables.skipsScheduler[0])
  - expression: size(variables.losesVariable) == 0
    messageExpression: string(variables.losesVariable[0])
  - expression: size(variables.initSeesFewer) == 0
    messageExpression: string(variables.initSeesFewer[0])
  variables:
  - expression: dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers
    name: containers
  - expression: variables.containers.map(c, c.name)
    name: order
  - expression: dyn(object).spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('')
      != 'Always').map(c, c.name)
    name: inits
  - expression: |-
      ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"].map(name, {
        'name': dyn(name),
        'by': dyn(variables.containers.filter(c, name in c.?resources.?limits.orValue({})).map(c, {
          'container': dyn(c.name),
          'count': dyn(int([quantity(string(c.resources.limits[name])).asApproximateFloat(), 1e15].min())),
          'at': dyn(variables.order.indexOf(c.name)),
          'lasts': dyn(!(c.name in variables.inits))
        }).filter(c, c.count > 0))
      }).filter(use, size(use.by) > 0)
    name: uses
  - expression: |-
      variables.uses.map(use, {
        'name': use.name, 'by': use.by,
        'lasting': dyn(use.by.filter(c, c.lasts).map(c, int(c.count))),
        'total': dyn(use.by.map(c, int(c.count) + use.by.filter(s, s.lasts && s.at < c.at).map(s, int(s.count)).sum()).max())
      })
    name: peaks
  - expression: |-
      variables.peaks.map(a, {
        'name': a.name, 'by': a.by, 'total': a.total,
        'counts': dyn((a.lasting + [a.total - a.lasting.map(n, int(n)).sum()]).filter(n, n > 0))
      })
    name: asks
  - expression: |-
      {
        "nvidia.com/gpu": ["nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"],
        "nvidia.com/gpu-10gb": ["nvidia.com/gpu","nvidia.com/gpu-memory","nvidia.com/sharedgpu"],
        "nvidia.com/gpu-memory": ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/sharedgpu"],
        "nvidia.com/sharedgpu": ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory"]
      }
    name: sameCard
  - expression: |-
      {
        "nvidia.com/gpu": "evicts no pod where that name is offered through DRA",
        "nvidia.com/gpu-10gb": "evicts no pod where that name is offered through DRA",
        "nvidia.com/sharedgpu": "evicts no pod where that name is offered through DRA"
      }
    name: preemption
  - expression: |-
      {
        "nvidia.com/gpu": ["NVIDIA_VISIBLE_DEVICES","SHARE_PROXY_RESOURCE"],
        "nvidia.com/gpu-10gb": ["NVIDIA_VISIBLE_DEVICES","SHARE_PROXY_MEMORY_MIB","SHARE_PROXY_RESOURCE","SHARE_PROXY_SLICE_MIB"],
        "nvidia.com/sharedgpu": ["NVIDIA_VISIBLE_DEVICES","SHARE_PROXY_RESOURCE"]
      }
    name: setByDRA
  - expression: variables.asks.filter(a, a.name in variables.setByDRA)
    name: throughDRA
  - expression: |-
      variables.asks.filter(a, a.name in variables.sameCard).map(a, variables.asks.filter(b, b.name in variables.sameCard[a.name]).map(b,
        '%s and %s are offers of the same cards, so they may need a card each, and a container that has both may see only one; ask for one name'
        .format([a.name, b.name]))
      ).filter(found, size(found) > 0).map(found, found[0])
    name: twoNames
  - expression: |-
      variables.asks.filter(a, a.name in variables.preemption &&
        dyn(object).spec.?priority.orValue(0) > 0 && dyn(object).spec.?preemptionPolicy.orValue('') != 'Never').map(a,
        'preempting for %s %s; use a priority class with preemptionPolicy: Never, or a name that has its cards to itself through the device plugin API'
        .format([a.name, variables.preemption[a.name]]))
    name: preempts
  - expression: |-
      variables.throughDRA.filter(a, dyn(object).spec.?nodeName.orValue('') != '').map(a,
        'a pod with nodeName skips the scheduler, so it gets no %s through DRA; use a nodeSelector on kubernetes.io/hostname'.format([a.name]))
    name: skipsScheduler
  - expression: |-
      variables.throughDRA.map(a, a.by.map(c,
        variables.containers[c.at].?env.orValue([]).filter(e, e.name in variables.setByDRA[a.name]).map(e,
          'container %s sets %s, which %s overrides under DRA; remove it'.format([c.container, e.name, a.name]))
      ).filter(found, size(found) > 0)).filter(found, size(found) > 0).map(found, found[0][0])
    name: losesVariable
  - expression: |-
      variables.throughDRA.map(a, a.by.filter(c, !c.lasts &&
        a.by.exists(next, next.lasts && next.at > c.at) && c.count > a.by.filter(next, next.lasts && next.at > c.at)[0].count).map(c,
        'init container %s asks for more %s than the next container, so under DRA it can see fewer cards than it asks for; give both the same count'
        .format([c.container, a.name]))
      ).filter(found, size(found) > 0).map(found, found[0])
    name: initSeesFewer
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-pods
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: |-
      (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.?containers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, name in ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"]))
    name: uses-share-proxy
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
  validations:
  - expression: size(variables.needsClaim) == 0
    messageExpression: string(variables.needsClaim[0])
  - expression: size(variables.tooManyContainers) == 0
    messageExpression: string(variables.tooManyContainers[0])
  - expression: size(variables.tooManyDevices) == 0
    messageExpression: string(variables.tooManyDevices[0])
  - expression: size(variables.tooManyNames) == 0
    messageExpression: string(variables.tooManyNames[0])
  variables:
  - expression: dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers
    name: containers
  - expression: variables.containers.map(c, c.name)
    name: order
  - expression: dyn(object).spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('')
      != 'Always').map(c, c.name)
    name: inits
  - expression: |-
      ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"].map(name, {
        'name': dyn(name),
        'by': dyn(variables.containers.filter(c, name in c.?resources.?limits.orValue({})).map(c, {
          'container': dyn(c.name),
          'count': dyn(int([quantity(string(c.resources.limits[name])).asApproximateFloat(), 1e15].min())),
          'at': dyn(variables.order.indexOf(c.name)),
          'lasts': dyn(!(c.name in variables.inits))
        }).filter(c, c.count > 0))
      }).filter(use, size(use.by) > 0)
    name: uses
  - expression: |-
      variables.uses.map(use, {
        'name': use.name, 'by': use.by,
        'lasting': dyn(use.by.filter(c, c.lasts).map(c, int(c.count))),
        'total': dyn(use.by.map(c, int(c.count) + use.by.filter(s, s.lasts && s.at < c.at).map(s, int(s.count)).sum()).max())
      })
    name: peaks
  - expression: |-
      variables.peaks.map(a, {
        'name': a.name, 'by': a.by, 'total': a.total,
        'counts': dyn((a.lasting + [a.total - a.lasting.map(n, int(n)).sum()]).filter(n, n > 0))
      })
    name: asks
  - expression: |-
      {
        "nvidia.com/gpu-memory": "share-proxy.nvidia.com.gpu-memory"
      }
    name: claimOnly
  - expression: |-
      {
        "nvidia.com/gpu": [14,10,9,8,8,7,7],
        "nvidia.com/gpu-10gb": [3,2],
        "nvidia.com/gpu-memory": [13,7,5,5,5],
        "nvidia.com/sharedgpu": [5,4,4,4]
      }
    name: most
  - expression: |-
      {
        "": [0],
        "nvidia.com/gpu": [0,32,52,65,73,78,79,80,80,90,100,110,120,130,140,150],
        "nvidia.com/gpu-10gb": [0,73,135,192],
        "nvidia.com/gpu-memory": [0,32,52,65,73,78,79,80,80,90,100,110,120,130,140,150],
        "nvidia.com/sharedgpu": [0,50,90,124,153,179]
      }
    name: choices
  - expression: |-
      {
        "": 135,
        "nvidia.com/gpu": 129,
        "nvidia.com/gpu-10gb": 102,
        "nvidia.com/gpu-memory": 129,
        "nvidia.com/sharedgpu": 120
      }
    name: steps
  - expression: variables.asks.filter(a, a.name in variables.most)
    name: searched
  - expression: variables.searched.map(a, a.counts.map(n, int(variables.choices[a.name][[int(n),
      size(variables.choices[a.name]) - 1].min()])).sum()).sum()
    name: allChoices
  - expression: |-
      variables.asks.filter(a, a.name in variables.claimOnly).map(a,
        '%s is offered only through DRA, where a count cannot ask for memory; use a claim of the DeviceClass %s with capacity.requests.memory'
        .format([a.name, variables.claimOnly[a.name]]))
    name: needsClaim
  - expression: |-
      variables.searched.filter(a, size(a.counts) > size(variables.most[a.name])).map(a,
        '%d containers ask for %s, and more than %d could stall the scheduler; split the pod, or let its containers share one claim'
        .format([size(a.counts), a.name, size(variables.most[a.name])]))
    name: tooManyContainers
  - expression: |-
      variables.searched.filter(a, size(a.counts) <= size(variables.most[a.name]) && a.total > variables.most[a.name][size(a.counts) - 1]).map(a,
        'the pod asks for %d of %s in %d container(s), and more than %d could stall the scheduler; ask for fewer, or for a name with larger shares'
        .format([a.total, a.name, size(a.counts), variables.most[a.name][size(a.counts) - 1]]))
    name: tooManyDevices
  - expression: |-
      size(variables.searched) < 2 ? [] : variables.searched.filter(a, a.counts.exists(n,
        variables.allChoices - int(variables.choices[a.name][[int(n), size(variables.choices[a.name]) - 1].min()])
        + int(variables.choices[a.name][[int(n - 1), size(variables.choices[a.name]) - 1].min()]) > variables.steps[a.name])).map(a,
        'the pod asks for so many of %s at once that it could stall the scheduler; ask for fewer, or for only one of these names'
        .format([variables.searched.map(b, string(b.name)).join(' and ')]))
    name: tooManyNames
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy
spec:
  policyName: share-proxy
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-claim-warnings
spec:
  policyName: share-proxy-claim-warnings
  validationActions:
  - Warn
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-claims
spec:
  policyName: share-proxy-claims
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy-dra
spec:
  policyName: share-proxy-dra
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-pod-warnings
spec:
  policyName: share-proxy-pod-warnings
  validationActions:
  - Warn
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy-pods
spec:
  policyName: share-proxy-pods
  validationActions:
  - Deny
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/name: share-proxy
  name: share-proxy
  namespace: share-proxy
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: share-proxy
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: share-proxy
      labels:
        app.kubernetes.io/name: share-proxy
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - nvidia-device-plugin
        image: nvcr.io/nvidia/k8s-device-plugin:v0.20.2
        name: vendor
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /var/lib/kubelet/device-plugins
          name: vendor
      enableServiceLinks: false
      hostPID: true
      initContainers:
      - args:
        - run
        env:
        - name: SHARE_PROXY_USAGE
          value: "true"
        - name: SHARE_PROXY_NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: SHARE_PROXY_CONFIG
          value: /etc/share-proxy/config.yaml
        - name: SHARE_PROXY_STATE_DIR
          value: /var/lib/share-proxy
        - name: NVIDIA_VISIBLE_DEVICES
          value: all
        - name: NVIDIA_DRIVER_CAPABILITIES
          value: utility
        image: localhost/share-proxy:dev
        livenessProbe:
          httpGet:
            path: /livez
            port: http
          timeoutSeconds: 5
        name: share-proxy
        ports:
        - containerPort: 9410
          name: http
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 48Mi
        restartPolicy: Always
        securityContext:
          allowPrivilegeEscalation: false
          appArmorProfile:
            type: Unconfined
          capabilities:
            add:
            - KILL
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsUser: 0
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /startupz
            port: http
          periodSeconds: 1
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kubelet/plugins_registry
          name: dra-registry
        - mountPath: /var/lib/kubelet/plugins/share-proxy.io
          name: dra-plugin
        - mountPath: /var/run/cdi
          name: cdi
        - mountPath: /var/run/share-proxy
          name: vendor
        - mountPath: /var/lib/kubelet/device-plugins
          name: device-plugins
        - mountPath: /var/lib/kubelet/pod-resources
          name: pod-resources
          readOnly: true
        - mountPath: /etc/share-proxy
          name: config
          readOnly: true
        - mountPath: /var/lib/share-proxy
          name: state
        - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          name: token
          readOnly: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: share-proxy
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - hostPath:
          path: /var/lib/kubelet/plugins_registry
          type: Directory
        name: dra-registry
      - hostPath:
          path: /var/lib/kubelet/plugins/share-proxy.io
          type: DirectoryOrCreate
        name: dra-plugin
      - hostPath:
          path: /var/run/cdi
          type: DirectoryOrCreate
        name: cdi
      - emptyDir: {}
        name: vendor
      - hostPath:
          path: /var/lib/kubelet/device-plugins
          type: Directory
        name: device-plugins
      - hostPath:
          path: /var/lib/kubelet/pod-resources
          type: Directory
        name: pod-resources
      - configMap:
          name: share-proxy
          optional: true
        name: config
      - hostPath:
          path: /var/lib/share-proxy
          type: DirectoryOrCreate
        name: state
      - name: token
        projected:
          sources:
          - serviceAccountToken:
              path: token
          - configMap:
              items:
              - key: ca.crt
                path: ca.crt
              name: kube-root-ca.crt
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy.nvidia.com.gpu
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource
        == "nvidia.com/gpu"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy.nvidia.com.gpu-10gb
spec:
  extendedResourceName: nvidia.com/gpu-10gb
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource
        == "nvidia.com/gpu-10gb"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy.nvidia.com.gpu-memory
spec:
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource
        == "nvidia.com/gpu-memory"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  labels:
    share-proxy.io/generated: "true"
  name: share-proxy.nvidia.com.sharedgpu
spec:
  extendedResourceName: nvidia.com/sharedgpu
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource
        == "nvidia.com/sharedgpu"
