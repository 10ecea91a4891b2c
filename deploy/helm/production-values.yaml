image: {repository: registry.example.com/share-proxy, tag: v1}
nodeSelector: {share-proxy.io/enabled: "true"}
configSync: {policies: true}
dra: {enabled: true}
usage: {enabled: true}
overuse: {enabled: true}
memoryLimit: {enabled: true}
podStatus: {enabled: true}
userAccess: {enabled: true}
config:
  version: v1
  rules: [{from: nvidia.com/gpu, via: dra, offer: [
    {name: nvidia.com/gpu},
    {name: nvidia.com/sharedgpu, replicas: 4, maxPerContainer: 1, memoryLimit: 400%, overuse: reclaim},
    {name: nvidia.com/gpu-memory, memoryUnit: 1Gi, memoryLimit: 100%, overuse: kill}]}]
