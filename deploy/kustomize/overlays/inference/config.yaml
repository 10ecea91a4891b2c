# Guaranteed: a pod gets the memory that it books, and no more.
version: v1
rules:
- from: nvidia.com/gpu
  offer:
  - name: nvidia.com/gpu
  - name: nvidia.com/gpu-memory
    memoryUnit: 1Gi
    # Fill one card before starting on the next, so that whole cards stay free.
    policy: packed
    # NVIDIA's driver holds the limit where it can. Elsewhere a pod above it loses a process.
    memoryLimit: 100%
    overuse: kill
    # Without the driver's limit a program sees the whole card, and has to be told how much to take.
    memoryOverhead: 768Mi
    env:
      GPU_MEMORY_MIB: "{memoryMiB}"
