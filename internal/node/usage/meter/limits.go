package meter

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
)

// This file reads back the memory limits that are in force for a pod on a card.

// PodLimits is what the driver says of one pod. It is empty for a pod that has no cgroup.
type PodLimits struct {
	// Containers has the names of the cgroups below the pod's.
	Containers []string
	// Limits has one entry for the pod's own cgroup, or one for each container that has a limit.
	Limits []Limit
	Err    error
}

// Limit is the limit of one cgroup.
type Limit struct {
	MaxBytes, ChargedBytes int64
	// LacksController names the controller without which the limit reads back, but does nothing.
	LacksController string
}

// limitReader returns the limits of a pod, given its cgroup and those of its containers.
type limitReader func(pod cgroup.Dir, containers []cgroup.Dir) ([]Limit, error)

// readLimits returns an entry for each of the pods, by UID.
func readLimits(cgroups cgroup.Tree, uids []string, read limitReader) map[string]PodLimits {
	if len(uids) == 0 {
		return nil
	}
	all := map[string]PodLimits{}
	kubepods, err := cgroups.Kubepods()
	for _, uid := range uids {
		if err == nil {
			all[uid] = readPodLimits(kubepods, uid, read)
		} else {
			all[uid] = PodLimits{Err: err}
		}
	}
	return all
}

func readPodLimits(kubepods cgroup.Dir, uid string, read limitReader) (found PodLimits) {
	pod, err := kubepods.Pod(uid)
	if err != nil {
		return PodLimits{}
	}
	containers, err := pod.Children()
	if err != nil {
		return PodLimits{Err: err}
	}
	for _, dir := range containers {
		found.Containers = append(found.Containers, filepath.Base(string(dir)))
	}
	found.Limits, found.Err = read(pod, containers)
	if !pod.Exists() {
		return PodLimits{}
	}
	return found
}

// dmemLimits reads the limit that the proxy has set on a pod. That holds only if each region of the card has one.
func dmemLimits(cgroups cgroup.Tree, pciAddress string) limitReader {
	readCapacity := sync.OnceValues(func() (cgroup.Regions, error) { return cgroups.Capacity(pciAddress) })
	return func(pod cgroup.Dir, _ []cgroup.Dir) ([]Limit, error) {
		capacity, err := readCapacity()
		if err != nil {
			return nil, err
		}
		limits, err := pod.Max(pciAddress)
		if errors.Is(err, fs.ErrNotExist) || (err == nil && len(limits) < len(capacity)) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		charged, err := pod.Current(pciAddress)
		return []Limit{{MaxBytes: limits.Sum(), ChargedBytes: charged.Sum()}}, err
	}
}
