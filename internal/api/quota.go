package api

const (
	// QuotaResource is the key of a ResourceQuota that bounds a namespace's GPU memory.
	QuotaResource = Prefix + "memory"
	// QuotaGate is the scheduling gate of a pod that has not been counted against that quota yet.
	QuotaGate = Prefix + "quota"
)
