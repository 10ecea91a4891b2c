# Holds the pod back until the GPU Operator has validated the toolkit. A container that is made any
# earlier does not get the driver's library.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: share-proxy, namespace: share-proxy}
spec:
  template:
    spec:
      initContainers:
      - name: wait-for-toolkit
        image: localhost/share-proxy:dev
        args: [wait-for-toolkit]
        resources:
          requests: {cpu: 10m, memory: 48Mi}
        securityContext:
          runAsUser: 0
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: validations, mountPath: /run/nvidia/validations, readOnly: true, mountPropagation: HostToContainer}
      volumes:
      - name: validations
        hostPath: {path: /run/nvidia/validations, type: DirectoryOrCreate}
