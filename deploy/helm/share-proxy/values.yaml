# No image is published: build one, and name it here.
image:
  repository: localhost/share-proxy
  tag: dev
  pullPolicy: ""
imagePullSecrets: []

# These replace share-proxy in the objects' names, or the whole name. Choose them before the first install,
# since the default stateDir follows the name.
nameOverride: ""
fullnameOverride: ""
# For the condition of a chart that has this one as a dependency.
enabled: true

# The config, either as values (version, rules and so on) or as text, as from --set-file config=FILE.
# A change restarts nothing. The chart refuses a config that needs one of the values below, and names it.
config: |
  # A node shares its GPUs once it is labelled share-proxy.io/replicas=N, with N above 1.
  # On every other node the vendor's devices pass through unchanged.
  version: v1
  rules:
  - from: nvidia.com/gpu
    nodes: share-proxy.io/replicas>1
    offer:
    - name: nvidia.com/sharedgpu
      replicasLabel: share-proxy.io/replicas

# Checks the config in a Job before an install or upgrade, which a bad config then stops.
configCheck:
  enabled: true
  # Also stop an upgrade for a key that NVIDIA's format would skip.
  strict: true
  # The same for an install. Set it under Argo CD, which renders every sync as one.
  strictOnInstall: false

# Runs a Job after an install, upgrade or rollback. It gets the config to the nodes within seconds, and applies the
# DeviceClasses that the config implies. Its rights last only while it runs.
configSync:
  # true or false. The default is that of configCheck.enabled, since each Job may run on any node.
  enabled: null
  # Also apply the config's admission policies, which reject pods that cannot run, in every namespace.
  policies: false
  # The usable memory of the largest card, as in 80Gi. Larger requests are rejected. The default is the largest that
  # any install or upgrade has seen on a node. Set it to lower that, or for a pool that has had no node at those times.
  largestCard: ""
  # The most whole devices of one name on a node. DRA requests for more are rejected. 0 is no limit.
  cardsPerNode: 0
  # Names from a wildcard or {product} that no node offers yet. The others are taken from the nodes.
  names: []
# Runs a Job at an uninstall, which names the pods that are stuck without the proxy.
uninstallCheck:
  # true or false. The default is that of configCheck.enabled.
  enabled: null

# The permissions and mounts that rules with "via: dra" need.
dra:
  enabled: false
# The output of share-proxy manifests for this config, as from --set-file manifests=FILE, if you keep
# the classes and policies in git. configSync then generates none.
manifests: ""

usage:
  # Measures what each pod uses. It puts the whole pod in the host's PID namespace.
  enabled: false
  # For AMD's and Intel's cards. Gives the proxy SYS_PTRACE and DAC_READ_SEARCH, and no AppArmor profile.
  drm: false
  # Serves metrics for each pod, and each namespace's counters for billing. Whoever can reach port 9410 then learns pods' names.
  podMetrics: false
# For offers with "overuse: kill" or "overuse: reclaim". It needs usage, and gives the proxy KILL and no AppArmor profile.
overuse:
  enabled: false
memoryLimit:
  # For offers with a memoryLimit. Lets the proxy read the node's cgroups, which is all that NVIDIA's cards need.
  enabled: false
  # For AMD's and Intel's cards. Lets the proxy write to all of the node's cgroups.
  dmem: false

# Writes each GPU pod's booking and use into its annotation share-proxy.io/gpu, which kubectl share-proxy top shows.
# It needs podWatch and admissionPolicy.
podStatus:
  enabled: false
# Lets these groups list Nodes and the cluster's devices, for kubectl share-proxy offers, why and status.
userAccess:
  enabled: false
  groups: [system:authenticated]

# Runs share-proxy-controller, which makes room on cards for waiting pods. It needs podStatus, and serves the whole cluster,
# so only one release can have it. With configSync.policies, on Kubernetes 1.36 or later, it also keeps namespaces to their
# quotas of GPU memory, and lets pods ask for memory by name under DRA.
controller:
  enabled: false
  # One leads, and the others stand by.
  replicas: 2
  # Evicts no pod and holds none back. Events say what would happen.
  dryRun: false
  # How long a pod must have been unschedulable before room is made for it.
  wait: 30s
  # For the whole cluster. With 0, it begins no plan.
  maxEvictionsPerHour: 60
  resources:
    # For 5,000 nodes and 50,000 pods. The memory request is also Go's GOMEMLIMIT, so one that is too low costs CPU.
    requests: {cpu: 50m, memory: 360Mi}
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  priorityClassName: system-cluster-critical

# true: run only the proxy, for an NVIDIA plugin that something else deploys with
# KUBELET_SOCKET=/var/lib/kubelet/device-plugins/share-proxy/kubelet.sock
standalone: false

# For nodes whose driver and toolkit come from the GPU Operator.
gpuOperator:
  # Start only when the operator has validated the toolkit.
  waitForToolkit: false
  # For its cdi.nriPluginEnabled, with standalone. Add this namespace to its toolkit's NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES.
  nri: false

# The plugins in the proxy's pod. Every selected node with a GPU needs devices for each one that is enabled.
vendors:
  nvidia:
    enabled: true
    image: nvcr.io/nvidia/k8s-device-plugin:v0.20.2
    # none, single or mixed. The last two give the plugin SYS_ADMIN, as NVIDIA's chart does.
    migStrategy: none
    # envvar, volume-mounts, cdi-cri or cdi-annotations. volume-mounts also gives the plugin SYS_ADMIN.
    deviceListStrategy: envvar
    # Where the driver is installed on the node. Only the CDI strategies read it. If the toolkit's hook
    # is not /usr/bin/nvidia-ctk on the node, also set NVIDIA_CDI_HOOK_PATH under env.
    driverRoot: /
    # For a toolkit that ignores NVIDIA_VISIBLE_DEVICES in unprivileged containers. Gives the proxy and the plugin SYS_ADMIN.
    hardenedToolkit: false
    env: []
    volumeMounts: []
    securityContext: {}
  amd:
    # Its container is privileged, as in AMD's own manifest.
    enabled: false
    image: docker.io/rocm/k8s-device-plugin:1.31.0.10
    securityContext: {}
  intel:
    enabled: false
    image: docker.io/intel/intel-gpu-plugin:0.36.0
    securityContext: {}
# Any other plugin. Its container mounts the volume named vendor as its plugin directory.
extraContainers: []
extraVolumes: []

# The nodes that get a proxy. On one without a GPU its pod is ready and idle. Select only the GPU nodes to save those pods,
# or if they could not run there, which would stall a rollout: under a CDI strategy, without the runtime class or Intel's
# /dev/dri, or with a plugin in extraContainers.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# The chart adds one for the taint share-proxy.io/reserved, here and for the controller.
tolerations:
- {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
# nvidia, where NVIDIA's container runtime is not the default one.
runtimeClassName: ""
priorityClassName: system-node-critical
# The pods of the Jobs and the controller get these too.
podAnnotations: {}
podLabels: {}

# Paths on the node.
kubelet:
  devicePluginsDir: /var/lib/kubelet/device-plugins
  podResourcesDir: /var/lib/kubelet/pod-resources
  # For DRA.
  pluginRegistryDir: /var/lib/kubelet/plugins_registry
# For the last good config and DRA's claims. The default is /var/lib/ and the DaemonSet's name.
stateDir: ""

# The proxy's container. Each flag has a variable, such as SHARE_PROXY_LOG_FORMAT.
env: []
volumeMounts: []
resources:
  # No limits: a throttled or killed proxy would fail other people's pods.
  requests: {cpu: 10m, memory: 48Mi}
securityContext:
  # The kubelet's directories belong to root.
  runAsUser: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Confines each pod's token to its own Node. Without it, a token can patch any Node's status.
# It also confines the controller's token.
admissionPolicy:
  enabled: true

# Releases a card as soon as its pod ends. It lets each pod's token list every Pod of the cluster.
podWatch:
  enabled: true

# These need the Prometheus Operator. The labels are for its selectors.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
