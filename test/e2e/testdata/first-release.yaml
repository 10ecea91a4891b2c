# The kustomize base of the first release, as rendered. Every later image must run under it.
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
apiVersion: v1
data:
  config.yaml: |
    # A node shares its GPUs once it is labelled share-proxy.io/replicas=N, with N above 1.
    # On every other node the vendor's devices pass through unchanged.
    version: v1
    rules:
    - from: nvidia.com/gpu
      nodes: share-proxy.io/replicas>1
      offer:
      - name: nvidia.com/sharedgpu
        replicasLabel: share-proxy.io/replicas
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
  - expression: 'variables.isEvent ? variables.after.involvedObject.kind == ''Node''
      && variables.after.involvedObject.name == variables.ownNode : variables.after.metadata.name
      == variables.ownNode'
    message: share-proxy may write only about the Node that its pod runs on
  - expression: |-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,

        p[0].metadata.?labels.orValue({}).all(k,
          k == 'share-proxy.io/sharing' || k.startsWith('share-proxy.io/product.') ||
          p[1].metadata.?labels[?k] == p[0].metadata.?labels[?k]))
    message: share-proxy may change only the labels share-proxy.io/sharing and share-proxy.io/product.*
  - expression: |-
      variables.isEvent || [[variables.before, variables.after], [variables.after, variables.before]].all(p,

        p[0].metadata.?annotations.orValue({}).all(k,
          k.startsWith('share-proxy.io/devices.') || k.startsWith('share-proxy.io/sum.memory.') ||
          p[1].metadata.?annotations[?k] == p[0].metadata.?annotations[?k]))
    message: share-proxy may change only the annotations share-proxy.io/devices.*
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
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: share-proxy
spec:
  policyName: share-proxy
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
      initContainers:
      - args:
        - run
        env:
        - name: SHARE_PROXY_NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: SHARE_PROXY_CONFIG
          value: /etc/share-proxy/config.yaml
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
            memory: 32Mi
        restartPolicy: Always
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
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
        name: config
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
