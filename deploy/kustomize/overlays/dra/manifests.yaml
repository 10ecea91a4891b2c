# Printed by share-proxy manifests. Do not edit: run it again when the config changes.
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: share-proxy.nvidia.com.gpu
  labels:
    share-proxy.io/generated: "true"
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource == "nvidia.com/gpu"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: share-proxy.nvidia.com.gpu-10gb
  labels:
    share-proxy.io/generated: "true"
spec:
  extendedResourceName: nvidia.com/gpu-10gb
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource == "nvidia.com/gpu-10gb"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: share-proxy.nvidia.com.gpu-memory
  labels:
    share-proxy.io/generated: "true"
spec:
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource == "nvidia.com/gpu-memory"
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: share-proxy.nvidia.com.sharedgpu
  labels:
    share-proxy.io/generated: "true"
spec:
  extendedResourceName: nvidia.com/sharedgpu
  selectors:
  - cel:
      expression: device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource == "nvidia.com/sharedgpu"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy-pods
  labels:
    share-proxy.io/generated: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
  matchConditions:
  - name: uses-share-proxy
    expression: |-
      (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.?containers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, name in ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"]))
  variables:
  - name: containers
    expression: dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers
  - name: order
    expression: variables.containers.map(c, c.name)
  - name: inits
    expression: dyn(object).spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('') != 'Always').map(c, c.name)
  - name: uses
    expression: |-
      ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"].map(name, {
        'name': dyn(name),
        'by': dyn(variables.containers.filter(c, name in c.?resources.?limits.orValue({})).map(c, {
          'container': dyn(c.name),
          'count': dyn(int([quantity(string(c.resources.limits[name])).asApproximateFloat(), 1e15].min())),
          'at': dyn(variables.order.indexOf(c.name)),
          'lasts': dyn(!(c.name in variables.inits))
        }).filter(c, c.count > 0))
      }).filter(use, size(use.by) > 0)
  - name: peaks
    expression: |-
      variables.uses.map(use, {
        'name': use.name, 'by': use.by,
        'lasting': dyn(use.by.filter(c, c.lasts).map(c, int(c.count))),
        'total': dyn(use.by.map(c, int(c.count) + use.by.filter(s, s.lasts && s.at < c.at).map(s, int(s.count)).sum()).max())
      })
  - name: asks
    expression: |-
      variables.peaks.map(a, {
        'name': a.name, 'by': a.by, 'total': a.total,
        'counts': dyn((a.lasting + [a.total - a.lasting.map(n, int(n)).sum()]).filter(n, n > 0))
      })
  - name: claimOnly
    expression: |-
      {
        "nvidia.com/gpu-memory": "share-proxy.nvidia.com.gpu-memory"
      }
  - name: most
    expression: |-
      {
        "nvidia.com/gpu": [14,11,9,9,8,8,8,8],
        "nvidia.com/gpu-10gb": [3,3,3],
        "nvidia.com/sharedgpu": [5,4,4,4]
      }
  - name: ways
    expression: |-
      {
        "nvidia.com/gpu": [0,32,52,65,73,78,80,90,100,110,120,130,140,150,160,170],
        "nvidia.com/gpu-10gb": [0,73,135,192],
        "nvidia.com/sharedgpu": [0,50,90,124,153,179]
      }
  - name: mixed
    expression: |-
      {
        "nvidia.com/gpu": 167,
        "nvidia.com/gpu-10gb": 189,
        "nvidia.com/sharedgpu": 178
      }
  - name: searched
    expression: variables.asks.filter(a, a.name in variables.most)
  - name: inMix
    expression: variables.searched.map(a, a.counts.map(n, int(variables.ways[a.name][[int(n), size(variables.ways[a.name]) - 1].min()])).sum()).sum()
  - name: needsClaim
    expression: |-
      variables.asks.filter(a, a.name in variables.claimOnly).map(a,
        '%s is offered only through DRA, where a count cannot ask for memory; use a claim of the DeviceClass %s with capacity.requests.memory'
        .format([a.name, variables.claimOnly[a.name]]) +
        '. To have such limits turned into claims, an admin can run share-proxy-controller and apply what share-proxy manifests --controller prints')
  - name: tooManyContainers
    expression: |-
      variables.searched.filter(a, size(a.counts) > size(variables.most[a.name])).map(a,
        '%d containers ask for %s, and more than %d could stall the scheduler; split the pod, or let its containers share one claim'
        .format([size(a.counts), a.name, size(variables.most[a.name])]))
  - name: tooManyDevices
    expression: |-
      variables.searched.filter(a, size(a.counts) <= size(variables.most[a.name]) && a.total > variables.most[a.name][size(a.counts) - 1]).map(a,
        'the pod asks for %d of %s in %d container(s), and more than %d could stall the scheduler; ask for fewer, or for a name with larger shares'
        .format([a.total, a.name, size(a.counts), variables.most[a.name][size(a.counts) - 1]]))
  - name: tooManyNames
    expression: |-
      size(variables.searched) < 2 ? [] : variables.searched.filter(a, variables.inMix > variables.mixed[a.name]).map(a,
        'the pod asks for so many of %s at once that it could stall the scheduler; ask for fewer, or for only one of these names'
        .format([variables.searched.map(b, string(b.name)).join(' and ')]))
  validations:
  - expression: size(variables.needsClaim) == 0
    messageExpression: string(variables.needsClaim[0])
  - expression: size(variables.tooManyContainers) == 0
    messageExpression: string(variables.tooManyContainers[0])
  - expression: size(variables.tooManyDevices) == 0
    messageExpression: string(variables.tooManyDevices[0])
  - expression: size(variables.tooManyNames) == 0
    messageExpression: string(variables.tooManyNames[0])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy-pods
  labels:
    share-proxy.io/generated: "true"
spec:
  policyName: share-proxy-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy-node-name
  labels:
    share-proxy.io/generated: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
  matchConditions:
  - name: uses-share-proxy
    expression: |-
      dyn(object).spec.?nodeName.orValue('') != '' && !('system:nodes' in request.userInfo.?groups.orValue([])) &&
      (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.?containers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, name in ["nvidia.com/gpu","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.gpu","nvidia.com/gpu-10gb","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.gpu-10gb","nvidia.com/gpu-memory","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.gpu-memory","nvidia.com/sharedgpu","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.sharedgpu"]))
  variables:
  - name: containers
    expression: dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers
  - name: order
    expression: variables.containers.map(c, c.name)
  - name: inits
    expression: dyn(object).spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('') != 'Always').map(c, c.name)
  - name: uses
    expression: |-
      ["nvidia.com/gpu","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.gpu","nvidia.com/gpu-10gb","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.gpu-10gb","nvidia.com/gpu-memory","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.gpu-memory","nvidia.com/sharedgpu","deviceclass.resource.kubernetes.io/share-proxy.nvidia.com.sharedgpu"].map(name, {
        'name': dyn(name),
        'by': dyn(variables.containers.filter(c, name in c.?resources.?limits.orValue({})).map(c, {
          'container': dyn(c.name),
          'count': dyn(int([quantity(string(c.resources.limits[name])).asApproximateFloat(), 1e15].min())),
          'at': dyn(variables.order.indexOf(c.name)),
          'lasts': dyn(!(c.name in variables.inits))
        }).filter(c, c.count > 0))
      }).filter(use, size(use.by) > 0)
  - name: peaks
    expression: |-
      variables.uses.map(use, {
        'name': use.name, 'by': use.by,
        'lasting': dyn(use.by.filter(c, c.lasts).map(c, int(c.count))),
        'total': dyn(use.by.map(c, int(c.count) + use.by.filter(s, s.lasts && s.at < c.at).map(s, int(s.count)).sum()).max())
      })
  - name: asks
    expression: |-
      variables.peaks.map(a, {
        'name': a.name, 'by': a.by, 'total': a.total,
        'counts': dyn((a.lasting + [a.total - a.lasting.map(n, int(n)).sum()]).filter(n, n > 0))
      })
  - name: skipsScheduler
    expression: |-
      variables.asks.map(a,
        'remove nodeName: a pod with nodeName skips the scheduler, so DRA books it no %s, and a CUDA image would see every card; to choose a node, use a nodeSelector on kubernetes.io/hostname'
        .format([a.name]))
  validations:
  - expression: size(variables.skipsScheduler) == 0
    messageExpression: string(variables.skipsScheduler[0])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy-node-name
  labels:
    share-proxy.io/generated: "true"
spec:
  policyName: share-proxy-node-name
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy-pod-warnings
  labels:
    share-proxy.io/generated: "true"
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
  matchConditions:
  - name: uses-share-proxy
    expression: |-
      (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.?containers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(name, name in ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"]))
  variables:
  - name: containers
    expression: dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers
  - name: order
    expression: variables.containers.map(c, c.name)
  - name: inits
    expression: dyn(object).spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('') != 'Always').map(c, c.name)
  - name: uses
    expression: |-
      ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"].map(name, {
        'name': dyn(name),
        'by': dyn(variables.containers.filter(c, name in c.?resources.?limits.orValue({})).map(c, {
          'container': dyn(c.name),
          'count': dyn(int([quantity(string(c.resources.limits[name])).asApproximateFloat(), 1e15].min())),
          'at': dyn(variables.order.indexOf(c.name)),
          'lasts': dyn(!(c.name in variables.inits))
        }).filter(c, c.count > 0))
      }).filter(use, size(use.by) > 0)
  - name: peaks
    expression: |-
      variables.uses.map(use, {
        'name': use.name, 'by': use.by,
        'lasting': dyn(use.by.filter(c, c.lasts).map(c, int(c.count))),
        'total': dyn(use.by.map(c, int(c.count) + use.by.filter(s, s.lasts && s.at < c.at).map(s, int(s.count)).sum()).max())
      })
  - name: asks
    expression: |-
      variables.peaks.map(a, {
        'name': a.name, 'by': a.by, 'total': a.total,
        'counts': dyn((a.lasting + [a.total - a.lasting.map(n, int(n)).sum()]).filter(n, n > 0))
      })
  - name: sameCard
    expression: |-
      {
        "nvidia.com/gpu": ["nvidia.com/gpu-10gb","nvidia.com/gpu-memory","nvidia.com/sharedgpu"],
        "nvidia.com/gpu-10gb": ["nvidia.com/gpu","nvidia.com/gpu-memory","nvidia.com/sharedgpu"],
        "nvidia.com/gpu-memory": ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/sharedgpu"],
        "nvidia.com/sharedgpu": ["nvidia.com/gpu","nvidia.com/gpu-10gb","nvidia.com/gpu-memory"]
      }
  - name: preemption
    expression: |-
      {
        "nvidia.com/gpu": "evicts no pod where that name is offered through DRA",
        "nvidia.com/gpu-10gb": "evicts no pod where that name is offered through DRA",
        "nvidia.com/sharedgpu": "evicts no pod where that name is offered through DRA"
      }
  - name: setByDRA
    expression: |-
      {
        "nvidia.com/gpu": ["NVIDIA_VISIBLE_DEVICES","SHARE_PROXY_RESOURCE"],
        "nvidia.com/gpu-10gb": ["NVIDIA_VISIBLE_DEVICES","SHARE_PROXY_MEMORY_MIB","SHARE_PROXY_RESOURCE","SHARE_PROXY_SLICE_MIB"],
        "nvidia.com/sharedgpu": ["NVIDIA_VISIBLE_DEVICES","SHARE_PROXY_RESOURCE"]
      }
  - name: throughDRA
    expression: variables.asks.filter(a, a.name in variables.setByDRA)
  - name: twoNames
    expression: |-
      variables.asks.filter(a, a.name in variables.sameCard).map(a, variables.asks.filter(b, b.name in variables.sameCard[a.name]).map(b,
        '%s and %s are offers of the same cards, so they may need a card each, and a container that has both may see only one; ask for one name'
        .format([a.name, b.name]))
      ).filter(found, size(found) > 0).map(found, found[0])
  - name: preempts
    expression: |-
      variables.asks.filter(a, a.name in variables.preemption &&
        dyn(object).spec.?priority.orValue(0) > 0 && dyn(object).spec.?preemptionPolicy.orValue('') != 'Never').map(a,
        'preempting for %s %s; use a name that has its cards to itself through the device plugin API, or a priority class with preemptionPolicy: Never'
        .format([a.name, variables.preemption[a.name]]) +
        '. With share-proxy.io/preempt: "true" on that class, share-proxy-controller evicts the right pods')
  - name: losesVariable
    expression: |-
      variables.throughDRA.map(a, a.by.map(c,
        variables.containers[c.at].?env.orValue([]).filter(e, e.name in variables.setByDRA[a.name]).map(e,
          'container %s sets %s, which %s overrides under DRA; remove it'.format([c.container, e.name, a.name]))
      ).filter(found, size(found) > 0)).filter(found, size(found) > 0).map(found, found[0][0])
  - name: initSeesFewer
    expression: |-
      variables.throughDRA.map(a, a.by.filter(c, !c.lasts &&
        a.by.exists(next, next.lasts && next.at > c.at) && c.count > a.by.filter(next, next.lasts && next.at > c.at)[0].count).map(c,
        'init container %s asks for more %s than the next container, so under DRA it can see fewer cards than it asks for; give both the same count'
        .format([c.container, a.name]))
      ).filter(found, size(found) > 0).map(found, found[0])
  validations:
  - expression: size(variables.twoNames) == 0
    messageExpression: string(variables.twoNames[0])
  - expression: size(variables.preempts) == 0
    messageExpression: string(variables.preempts[0])
  - expression: size(variables.losesVariable) == 0
    messageExpression: string(variables.losesVariable[0])
  - expression: size(variables.initSeesFewer) == 0
    messageExpression: string(variables.initSeesFewer[0])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy-pod-warnings
  labels:
    share-proxy.io/generated: "true"
spec:
  policyName: share-proxy-pod-warnings
  validationActions: [Warn]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy-claims
  labels:
    share-proxy.io/generated: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [resource.k8s.io]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [resourceclaims, resourceclaimtemplates]
  matchConditions:
  - name: uses-share-proxy
    expression: |-
      !('resource.kubernetes.io/extended-resource-claim' in dyn(object).?metadata.?annotations.orValue({})) &&
      [dyn((request.resource.resource == 'resourceclaims' ? dyn(object).?spec : dyn(object).?spec.?spec).?devices.?requests.orValue([]))].exists(requests,
        requests != null && requests.exists(r,
          (r.?firstAvailable.orValue([]) + [r.?exactly.orValue({})]).exists(o, o.?deviceClassName.orValue('') in ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"])))
  variables:
  - name: ours
    expression: '["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"]'
  - name: devices
    expression: '(request.resource.resource == ''resourceclaims'' ? dyn(object).?spec : dyn(object).?spec.?spec).?devices.value()'
  - name: requests
    expression: |-
      variables.devices.requests.map(r, (has(r.exactly) ? [r.exactly] : r.firstAvailable).map(o, {
        'request': dyn(r.name),
        'class': dyn(o.deviceClassName in variables.ours ? o.deviceClassName : ""),
        'count': dyn([int(o.?count.orValue(1)), 1000000].min()),
        'bytes': dyn(int([quantity(string(o.?capacity.?requests[?"memory"].orValue('0'))).asApproximateFloat(), 1e15].min())),
        'picky': dyn(has(o.selectors) || has(o.tolerations) || o.?adminAccess.orValue(false) || o.?allocationMode.orValue('') == 'All')
      }))
  - name: classes
    expression: variables.ours.filter(class, variables.requests.exists(r, r.exists(o, o.class == class)))
  - name: most
    expression: |-
      {
        "share-proxy.nvidia.com.gpu": [14,11,9,9,8,8,8,8],
        "share-proxy.nvidia.com.gpu-10gb": [3,3,3],
        "share-proxy.nvidia.com.gpu-memory": [14,12,9,7,6],
        "share-proxy.nvidia.com.sharedgpu": [5,4,4,4]
      }
  - name: ways
    expression: |-
      {
        "share-proxy.nvidia.com.gpu": [0,32,52,65,73,78,80,90,100,110,120,130,140,150,160,170],
        "share-proxy.nvidia.com.gpu-10gb": [0,73,135,192],
        "share-proxy.nvidia.com.gpu-memory": [0,32,52,65,73,78,80,90,100,110,120,130,140,150,160,170,180],
        "share-proxy.nvidia.com.sharedgpu": [0,50,90,124,153,179]
      }
  - name: mixed
    expression: |-
      {
        "share-proxy.nvidia.com.gpu": 167,
        "share-proxy.nvidia.com.gpu-10gb": 189,
        "share-proxy.nvidia.com.gpu-memory": 171,
        "share-proxy.nvidia.com.sharedgpu": 178
      }
  - name: searched
    expression: |-
      variables.classes.map(class, {
        'class': dyn(class),
        'counts': dyn(variables.requests.map(r, r.map(o, o.class == class ? int(o.count) : 0).max()).filter(n, n > 0))
      })
  - name: alike
    expression: |-
      !has(variables.devices.constraints) && (size(variables.requests) == 1 ||
        variables.requests.all(r, size(r) == 1 && !r[0].picky && r[0].class == variables.classes[0]))
  - name: inMix
    expression: |-
      variables.requests.map(r, [10 * (size(r) - 1), 30].min() +
        r.map(o, o.class in variables.ours ? int(variables.ways[o.class][[int(o.count), size(variables.ways[o.class]) - 1].min()]) : 0).max()).sum()
  - name: onlyOurs
    expression: variables.requests.all(r, r.all(o, o.class in variables.ours))
  - name: tooManyRequests
    expression: |-
      variables.searched.filter(a, size(a.counts) > size(variables.most[a.class])).map(a,
        '%d requests ask for %s, and more than %d could stall the scheduler; join some of them into one request with a count'
        .format([size(a.counts), a.class, size(variables.most[a.class])]))
  - name: tooManyDevices
    expression: |-
      variables.searched.filter(a, size(a.counts) <= size(variables.most[a.class]) && a.counts.sum() > variables.most[a.class][size(a.counts) - 1]).map(a,
        'the claim asks for %d of %s in %d request(s), and more than %d could stall the scheduler; ask for fewer, or for a class with larger shares'
        .format([a.counts.sum(), a.class, size(a.counts), variables.most[a.class][size(a.counts) - 1]]))
  - name: tooManyKinds
    expression: |-
      variables.alike || (variables.classes.all(class, variables.inMix <= variables.mixed[class]) &&
        (variables.onlyOurs || variables.inMix <= 136)) ? [] :
      ['the claim asks for so many devices with different classes, selectors or constraints that it could stall the scheduler; ask for fewer, or make its requests alike']
  validations:
  - expression: size(variables.tooManyRequests) == 0
    messageExpression: string(variables.tooManyRequests[0])
  - expression: size(variables.tooManyDevices) == 0
    messageExpression: string(variables.tooManyDevices[0])
  - expression: size(variables.tooManyKinds) == 0
    messageExpression: string(variables.tooManyKinds[0])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy-claims
  labels:
    share-proxy.io/generated: "true"
spec:
  policyName: share-proxy-claims
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: share-proxy-claim-warnings
  labels:
    share-proxy.io/generated: "true"
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups: [resource.k8s.io]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [resourceclaims, resourceclaimtemplates]
  matchConditions:
  - name: uses-share-proxy
    expression: |-
      !('resource.kubernetes.io/extended-resource-claim' in dyn(object).?metadata.?annotations.orValue({})) &&
      [dyn((request.resource.resource == 'resourceclaims' ? dyn(object).?spec : dyn(object).?spec.?spec).?devices.?requests.orValue([]))].exists(requests,
        requests != null && requests.exists(r,
          (r.?firstAvailable.orValue([]) + [r.?exactly.orValue({})]).exists(o, o.?deviceClassName.orValue('') in ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"])))
  variables:
  - name: ours
    expression: '["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"]'
  - name: devices
    expression: '(request.resource.resource == ''resourceclaims'' ? dyn(object).?spec : dyn(object).?spec.?spec).?devices.value()'
  - name: requests
    expression: |-
      variables.devices.requests.map(r, (has(r.exactly) ? [r.exactly] : r.firstAvailable).map(o, {
        'request': dyn(r.name),
        'class': dyn(o.deviceClassName in variables.ours ? o.deviceClassName : ""),
        'count': dyn([int(o.?count.orValue(1)), 1000000].min()),
        'bytes': dyn(int([quantity(string(o.?capacity.?requests[?"memory"].orValue('0'))).asApproximateFloat(), 1e15].min())),
        'picky': dyn(has(o.selectors) || has(o.tolerations) || o.?adminAccess.orValue(false) || o.?allocationMode.orValue('') == 'All')
      }))
  - name: classes
    expression: variables.ours.filter(class, variables.requests.exists(r, r.exists(o, o.class == class)))
  - name: sameCard
    expression: |-
      {
        "share-proxy.nvidia.com.gpu": ["share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"],
        "share-proxy.nvidia.com.gpu-10gb": ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-memory","share-proxy.nvidia.com.sharedgpu"],
        "share-proxy.nvidia.com.gpu-memory": ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.sharedgpu"],
        "share-proxy.nvidia.com.sharedgpu": ["share-proxy.nvidia.com.gpu","share-proxy.nvidia.com.gpu-10gb","share-proxy.nvidia.com.gpu-memory"]
      }
  - name: required
    expression: variables.classes.filter(class, variables.requests.exists(r, r.all(o, o.class == class)))
  - name: twoNames
    expression: |-
      variables.required.map(a, variables.required.filter(b, b in variables.sameCard[a]).map(b,
        '%s and %s are offers of the same cards, so they may need a card each, and a container that has both may see only one; ask for one class'
        .format([a, b]))
      ).filter(found, size(found) > 0).map(found, found[0])
  validations:
  - expression: size(variables.twoNames) == 0
    messageExpression: string(variables.twoNames[0])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy-claim-warnings
  labels:
    share-proxy.io/generated: "true"
spec:
  policyName: share-proxy-claim-warnings
  validationActions: [Warn]
