package api

import "strings"

const (
	// QuotaResource is the key of a ResourceQuota that bounds a namespace's GPU memory.
	QuotaResource = Prefix + "memory"
	// QuotaGate is the scheduling gate of a pod that has not been counted against that quota yet.
	QuotaGate = Prefix + "quota"
	// QuotaFinalizer keeps a claim that has been counted from being replaced, until its pod is bound.
	QuotaFinalizer = Prefix + "quota"
)

// IsQuotaKey reports whether a key of a ResourceQuota is [QuotaResource], or a mistake for it.
// The policies in package manifests have the same test.
func IsQuotaKey(key string) bool {
	return strings.HasPrefix(key, Prefix) || strings.HasSuffix(key, "."+QuotaResource)
}

// The reasons of the Events about quotas.
const (
	// ReasonWaitsForQuota is raised on a pod that keeps its gate. ReasonWouldWaitForQuota takes its place in a dry run.
	ReasonWaitsForQuota     = "WaitingForQuota"
	ReasonWouldWaitForQuota = "WouldWaitForQuota"
	// These are raised on the ResourceQuota.
	ReasonInvalidQuota     = "InvalidQuota"
	ReasonQuotaNotEnforced = "QuotaNotEnforced"
)
