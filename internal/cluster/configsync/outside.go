package configsync

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// This file looks at the nodes outside the release. A policy judges every pod, and must admit those that they can run.

// clusterNodes has every node by its name. It is empty unless the release has policies.
type clusterNodes map[string]clusterNode

// clusterNode is what a node offers, by its allocatable or by any proxy's summary.
type clusterNode struct {
	names []string
	// formerNames are those of a proxy that has stopped. It may be restarting, or be this release's on a node that it has left.
	formerNames    []string
	largestCardMiB int64
}

func (j *job) readClusterNodes(ctx context.Context) (clusterNodes, error) {
	all := clusterNodes{}
	if !j.Policies {
		return all, nil
	}
	err := paged.Each(ctx, j.client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		n := nodes.Read(node)
		names := offeredNames(n.Summary)
		var formerNames []string
		if n.Summary.Stopped {
			formerNames = names
			names = nil
		}
		for name, count := range n.Allocatable {
			if count > 0 {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		all[n.Name] = clusterNode{names: slices.Compact(names), formerNames: formerNames, largestCardMiB: largestCard(n.Summary)}
	})
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	return all, nil
}

func (all clusterNodes) largestCardOutside(own fleet) (mib int64) {
	for name, n := range all {
		if !own.has(name) {
			mib = max(mib, n.largestCardMiB)
		}
	}
	return mib
}

// namesOutside returns [findings.Elsewhere]. A name of the last run stays if its node has gone, or its proxy there has stopped.
func (all clusterNodes) namesOutside(own fleet, cfg *config.Config, last map[string]string) map[string]string {
	found := map[string]string{}
	for name, node := range last {
		if n, exists := all[node]; !exists || (!own.has(node) && slices.Contains(n.formerNames, name)) {
			found[name] = node
		}
	}
	for _, node := range slices.Sorted(maps.Keys(all)) {
		if own.has(node) {
			continue
		}
		for _, name := range all[node].names {
			found[name] = node
		}
	}
	maps.DeleteFunc(found, func(name, _ string) bool { return !manifests.CanGive(cfg, name) })
	return found
}

func describeElsewhere(elsewhere map[string]string) string {
	var items []string
	for name, node := range elsewhere {
		items = append(items, fmt.Sprintf("%s (seen on %s)", name, node))
	}
	return fmt.Sprintf("Nodes outside this release offer %s too, so pods that ask for that are not held to "+
		"maxPerContainer or a card's size, and may set nodeName.", listSome(items))
}
