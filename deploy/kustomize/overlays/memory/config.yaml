# Memory is booked, not enforced: a program has to cap itself, by the variables that it is given.
version: v1
rules:
- from: nvidia.com/gpu
  offer:
  - name: nvidia.com/gpu-memory
    memoryUnit: 1Gi
    # The variables leave this much for what a program uses outside its allocator, such as the CUDA context.
    memoryOverhead: 768Mi
    env:
      GPU_MEMORY_FRACTION: "{memoryFraction}"
      GPU_MEMORY_MIB: "{memoryMiB}"
