# Books a quarter of a card, and may borrow the rest. It must leave 512 MiB in which other pods there can begin.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  containers:
  - name: main
    image: docker.io/library/debian:12-slim
    command: [sh, -c, "env | grep -e ^NVIDIA_ -e ^SHARE_PROXY_; nvidia-smi -L; sleep 3600"]
    resources:
      limits:
        nvidia.com/sharedgpu: 1
