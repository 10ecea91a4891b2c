apiVersion: apps/v1
kind: Deployment
metadata:
  name: share-proxy-controller
  namespace: share-proxy
  labels:
    app.kubernetes.io/name: share-proxy-controller
spec:
  # One leads. The other has read the cluster too, and is ready to take over.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: share-proxy-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: share-proxy-controller
    spec:
      priorityClassName: system-cluster-critical
      serviceAccountName: share-proxy-controller
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      # Otherwise its own taint could keep out the replica that would remove it.
      - {key: share-proxy.io/reserved, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: share-proxy-controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: share-proxy-controller
        image: localhost/share-proxy:dev
        command: [/usr/bin/share-proxy-controller]
        args: [--dry-run=false, --wait=30s, --max-evictions-per-hour=60]
        env:
        # Go collects garbage more often as its memory nears the request. Without a request, remove this too.
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: requests.memory}
        ports:
        - {name: metrics, containerPort: 9411}
        - {name: probes, containerPort: 9412}
        startupProbe:
          httpGet: {path: /livez, port: probes}
          periodSeconds: 1
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /livez, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          # For 5,000 nodes and 50,000 pods. Without a limit, a larger cluster does not get it killed.
          requests: {cpu: 50m, memory: 360Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
