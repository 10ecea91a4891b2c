package workloads

import (
	"strings"
	"testing"
)

func TestParseKindTakesKubectlsSpellings(t *testing.T) {
	for want, words := range map[Kind]string{
		Deployment:  "deploy deployment deployments Deployment deployment.apps deployments.v1.apps deploy.apps",
		ReplicaSet:  "rs replicaset replicasets.apps",
		StatefulSet: "sts statefulset statefulsets",
		DaemonSet:   "ds daemonset daemonset.apps",
		Job:         "job jobs job.batch",
		CronJob:     "cj cronjob cronjobs.batch",
		"":          "svc deplyo job.apps jobs.batch.volcano.sh",
	} {
		for word := range strings.FieldsSeq(words) {
			if got, err := ParseKind(word); got != want || (err != nil) != (want == "") {
				t.Errorf("%s gives %q and %v, want %q", word, got, err, want)
			}
		}
	}
}
