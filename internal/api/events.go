package api

// The reasons of the proxy's Events on its Node.
const (
	ReasonInvalidConfig = "InvalidConfig"
	ReasonConfigWarning = "ConfigWarning"
	ReasonInvalidLabel  = "InvalidLabel"
	ReasonInvalidCordon = "InvalidCordon"
	ReasonDamagedState  = "DamagedState"
	// ReasonDeviceWasFaulty is for a card that its vendor reports healthy again.
	ReasonDeviceWasFaulty = "DeviceWasFaulty"
)

// The reasons of its Events on pods. The admission policy in deploy/ allows the same ones.
const (
	// ReasonDeviceFaulty is raised on the Node too.
	ReasonDeviceFaulty = "DeviceFaulty"
	ReasonOveruse      = "GPUMemoryOveruse"
	ReasonKilled       = "GPUMemoryKilled"
	ReasonLoan         = "GPUMemoryLoan"
	ReasonLimitNotHeld = "GPUMemoryLimitNotHeld"
)
