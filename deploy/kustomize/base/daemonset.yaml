apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: share-proxy
  namespace: share-proxy
  labels:
    app.kubernetes.io/name: share-proxy
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: share-proxy
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two plugins under one name make the kubelet drop both.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: share-proxy
      annotations:
        kubectl.kubernetes.io/default-container: share-proxy
        # The proxy must outlast a node's workloads: under DRA a pod cannot end without it.
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      priorityClassName: system-node-critical
      serviceAccountName: share-proxy
      # Only the proxy mounts a token; the vendor's container gets none.
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # The taint of a node on which room is being made.
      - {key: share-proxy.io/reserved, operator: Exists, effect: NoSchedule}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
      - name: share-proxy
        image: localhost/share-proxy:dev
        # A native sidecar: it starts before the vendor's plugin and stops after it.
        restartPolicy: Always
        args: [run]
        env:
        - name: SHARE_PROXY_NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        - {name: SHARE_PROXY_CONFIG, value: /etc/share-proxy/config.yaml}
        - {name: SHARE_PROXY_STATE_DIR, value: /var/lib/share-proxy}
        # On a node without a GPU of the vendors that it serves, the proxy is ready and idle.
        - {name: SHARE_PROXY_SERVES_NVIDIA, value: "true"}
        # NVIDIA's container runtime then adds the driver's library. No GPU resource is taken.
        - {name: NVIDIA_VISIBLE_DEVICES, value: all}
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
        ports:
        - {name: http, containerPort: 9410}
        startupProbe:
          httpGet: {path: /startupz, port: http}
          periodSeconds: 1
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /livez, port: http}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          # No limits: a throttled or killed proxy would fail other people's pods.
          requests: {cpu: 10m, memory: 48Mi}
        securityContext:
          # The kubelet's directories belong to root.
          runAsUser: 0
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          # Components append to the empty list.
          capabilities: {drop: [ALL], add: []}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: vendor, mountPath: /var/run/share-proxy}
        - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
        - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
        - {name: config, mountPath: /etc/share-proxy, readOnly: true}
        - {name: state, mountPath: /var/lib/share-proxy}
        - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
      - name: vendor
        image: nvcr.io/nvidia/k8s-device-plugin:v0.20.2
        command: [nvidia-device-plugin]
        env:
        # The proxy writes this file, and sets nothing in it unless the node has no GPU.
        # The plugin then waits, where by failing it would stop a rolling update.
        - {name: CONFIG_FILE, value: /var/lib/kubelet/device-plugins/nvidia-plugin.yaml}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        # The plugin takes this for the kubelet's directory, and finds the proxy there.
        - {name: vendor, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
      - name: vendor
        emptyDir: {}
      - name: device-plugins
        hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
      - name: pod-resources
        hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
      - name: config
        # If it is deleted, the proxy still starts, from its copy of the last good config.
        configMap: {name: share-proxy, optional: true}
      - name: state
        hostPath: {path: /var/lib/share-proxy, type: DirectoryOrCreate}
      - name: token
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - configMap:
              name: kube-root-ca.crt
              items:
              - {key: ca.crt, path: ca.crt}
