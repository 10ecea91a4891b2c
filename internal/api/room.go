package api

// The opt-ins to making room. Each may be a label or an annotation.
const (
	// MovableKey is "true" on a pod or a namespace whose pods may be evicted if their replacements fit elsewhere.
	MovableKey = Prefix + "movable"
	// EvictIdleAfterKey has a duration on a namespace whose idle pods may be evicted. A pod may set a shorter one.
	EvictIdleAfterKey = Prefix + "evict-idle-after"
	// PreemptKey is "true" on a PriorityClass whose pods share-proxy preempts for, although the scheduler may not.
	PreemptKey = Prefix + "preempt"
)

// The reasons of the Events about making room.
const (
	// ReasonEvicted is raised on the pod that goes, and ReasonMakingRoom on the one that waits.
	ReasonEvicted    = "EvictedForRoom"
	ReasonMakingRoom = "MakingRoom"
	// ReasonRoomNotMade says that a plan has ended without success, or that a pod gets none.
	ReasonRoomNotMade = "RoomNotMade"
	// ReasonWouldEvict and ReasonWouldMakeRoom take the place of the first two in a dry run.
	ReasonWouldEvict    = "WouldEvictForRoom"
	ReasonWouldMakeRoom = "WouldMakeRoom"
	ReasonIdle          = "GPUIdle"
	ReasonInvalidOptIn  = "InvalidOptIn"
)
