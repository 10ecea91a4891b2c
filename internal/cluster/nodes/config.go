package nodes

// ConfigSource is the key of a ConfigMap from which a proxy reads its config.
type ConfigSource struct {
	Namespace, Name, Key string
}

// RunsOlderConfig reports whether the proxy is known to run another config than its ConfigMap has.
func (n Node) RunsOlderConfig() bool {
	inUse := n.Summary.ConfigRevision
	return n.State == Current && inUse != "" && n.ConfigMapRevision != "" && inUse != n.ConfigMapRevision
}
