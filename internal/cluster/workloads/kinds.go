package workloads

import (
	"fmt"
	"strings"
)

// Kind is that of a workload, as the API spells it.
type Kind string

// The kinds.
const (
	Deployment  Kind = "Deployment"
	ReplicaSet  Kind = "ReplicaSet"
	StatefulSet Kind = "StatefulSet"
	DaemonSet   Kind = "DaemonSet"
	Job         Kind = "Job"
	CronJob     Kind = "CronJob"
)

var shortNames = map[Kind]string{Deployment: "deploy", ReplicaSet: "rs", StatefulSet: "sts", DaemonSet: "ds", Job: "job", CronJob: "cj"}

// ParseKind takes kubectl's spellings, such as deploy, deployments, Deployment and deployment.v1.apps.
func ParseKind(word string) (Kind, error) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	for kind, short := range shortNames {
		isName := name == short || name == kind.Singular() || name == kind.Resource()
		if isName && (group == "" || group == kind.Group() || group == "v1."+kind.Group()) {
			return kind, nil
		}
	}
	return "", fmt.Errorf("%q is not a kind that can be explained; use pod, deployment, replicaset, statefulset, daemonset, job or cronjob", word)
}

// Singular is how kubectl writes the kind before a name.
func (k Kind) Singular() string { return strings.ToLower(string(k)) }

// Resource is the kind's name in the API's paths.
func (k Kind) Resource() string { return k.Singular() + "s" }

// Group is the kind's API group.
func (k Kind) Group() string {
	if k == Job || k == CronJob {
		return "batch"
	}
	return "apps"
}

// Child is the kind through which this one makes its pods, or "" if it makes them itself.
func (k Kind) Child() Kind {
	return map[Kind]Kind{Deployment: ReplicaSet, CronJob: Job}[k]
}
