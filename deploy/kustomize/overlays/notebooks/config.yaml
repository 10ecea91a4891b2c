# Burstable: a pod books a quarter of a card, and may borrow the rest until another pod there needs it.
# NVIDIA's driver holds the limit where it can. Elsewhere a pod above it loses a process.
version: v1
rules:
- from: nvidia.com/gpu
  offer:
  - name: nvidia.com/sharedgpu
    replicas: 4
    overuse: reclaim
    memoryLimit: 400%
