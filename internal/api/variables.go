package api

// The variables that the proxy adds to a container. The kubelet stores them in its checkpoint,
// which is how a restarted proxy recognises its own grants.
const (
	EnvPrefix   = "SHARE_PROXY_"
	EnvResource = EnvPrefix + "RESOURCE"
	// EnvMemoryMiB is what the container has booked. The proxy reads it back as that, so to tell a
	// program less, change only what fills the placeholders.
	EnvMemoryMiB = EnvPrefix + "MEMORY_MIB"
	// EnvSliceMiB is the offer's replicaMemory.
	EnvSliceMiB = EnvPrefix + "SLICE_MIB"
	// EnvShareKiB is what each of the container's replicas, or slices on several cards, booked at the grant.
	EnvShareKiB = EnvPrefix + "SHARE_KIB"
	// EnvWholeCards lists, with commas, the IDs that look like a vendor's share but stand for a whole card.
	EnvWholeCards = EnvPrefix + "WHOLE_CARDS"
	// EnvCard is the device on which a container's packed IDs are.
	EnvCard = EnvPrefix + "CARD"
	// EnvLimit is the offer's memoryLimit at the grant, and what was to hold it.
	EnvLimit = EnvPrefix + "LIMIT"
)

// EnvVisibleDevices is the variable in which NVIDIA's plugin lists a container's devices.
const EnvVisibleDevices = "NVIDIA_VISIBLE_DEVICES"

// The variables from which the hook of NVIDIA's container toolkit sets a container's soft and hard limit, in MiB.
const (
	EnvNVIDIARequest = "NVIDIA_GPU_MEMORY_REQUEST"
	EnvNVIDIALimit   = "NVIDIA_GPU_MEMORY_LIMIT"
)
