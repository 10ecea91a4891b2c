# Gets 4 GiB of the fullest card that has room, and is limited to that.
apiVersion: v1
kind: Pod
metadata:
  name: inference
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  containers:
  - name: main
    image: docker.io/library/debian:12-slim
    command: [sh, -c, "env | grep -e ^NVIDIA_ -e ^SHARE_PROXY_ -e ^GPU_; nvidia-smi -L; sleep 3600"]
    resources:
      limits:
        nvidia.com/gpu-memory: 4
