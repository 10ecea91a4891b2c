package usagetest

import (
	"maps"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// This file has what the monitor reads: the Pod watch, the driver and the processes.

type podWatch struct {
	core.PodWatch
	node *Node
}

func (w podWatch) Pods() (pods core.Pods, _ bool, _ <-chan struct{}) {
	w.node.Change(func() { pods = maps.Clone(w.node.Pods) })
	return pods, true, nil
}

// ReadNVML is the made-up NVML.
func (n *Node) ReadNVML(q meter.Query) (meter.Readings, error) {
	readings := meter.Readings{}
	var driver func() error
	n.Change(func() {
		for _, uuid := range q.UUIDs {
			r := meter.Reading{
				At:       time.Now(),
				TotalMiB: CardMiB,
				UsedMiB:  new(n.ExtraMiB),
				Busy:     new(n.Load.Cores),
				Load:     new(n.Load),
				Listed:   q.Processes,
			}
			for _, u := range n.Lists[uuid] {
				*r.UsedMiB += u.Bytes >> 20
				if q.Processes {
					r.Uses = append(r.Uses, u)
				}
			}
			readings[uuid] = r
		}
		driver = n.Driver
		n.Asked = q.UUIDs
	})
	if err := driver(); err != nil {
		return nil, err
	}
	return readings, nil
}

// Process is that of [usage.ProcessTable].
func (n *Node) Process(pid int) (p proc.Process, _ error) {
	n.Change(func() { p = n.Processes[pid].Process })
	if p.PID == 0 {
		return p, proc.ErrGone
	}
	return p, nil
}

// Pod is that of [usage.ProcessTable].
func (n *Node) Pod(pid int) (pod string) {
	n.Change(func() { pod = n.Processes[pid].Pod })
	return pod
}
