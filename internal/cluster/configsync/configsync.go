// Package configsync is the command sync, which the Helm chart runs after an install, upgrade or rollback.
// It gets the release's config to the nodes at once, and makes the DeviceClasses and policies follow it.
package configsync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/internal/lib/escape"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// What the chart calls the parts of a release. The suffixes follow [Options.Name].
const (
	configKey = "config.yaml"
	// bindingSuffix is that of the RoleBinding and the ClusterRoleBinding which give the Job its rights.
	bindingSuffix = "-sync"
	// The ClusterRoles with these suffixes own the classes, the policies that need the controller, and the
	// other policies. Each goes when the chart drops its owner, whether or not the Job runs then.
	classOwnerSuffix      = "-dra"
	controllerOwnerSuffix = "-controller-policies"
	policyOwnerSuffix     = "-policies"
	// interimSuffix marks the new config's policies while the old config's still apply.
	interimSuffix = ".next"
)

// policyDelay is how long an API server takes to act on a policy.
const policyDelay = time.Second

// Options describe a release of the chart.
type Options struct {
	Namespace, Release string
	// Name is that of the release's DaemonSet and ConfigMap.
	Name string
	// Classes and Policies say which objects to generate.
	Classes, Policies bool
	// Given has what the chart's values say about the cluster. It overrides or adds to what the nodes say.
	Given manifests.Options
	// Timeout bounds the wait for the nodes.
	Timeout time.Duration
}

// Check returns the error that generating the objects of a config would give. It needs no cluster.
func (o Options) Check(cfg *config.Config) error {
	if !o.Classes && !o.Policies {
		return nil
	}
	_, _, err := o.generate(cfg, findings{}, o.Name+interimSuffix)
	return err
}

// Run syncs, and then deletes the bindings that gave it its rights, even if the sync has failed or ctx has ended.
func (o Options) Run(ctx context.Context, client kubernetes.Interface, out io.Writer) error {
	revoke, err := o.prepareRevocation(ctx, client)
	if err == nil {
		j := job{Options: o, client: client, out: out}
		err = j.sync(ctx)
	}
	return errors.Join(err, revoke(context.WithoutCancel(ctx)))
}

// job is one run.
type job struct {
	Options
	client kubernetes.Interface
	out    io.Writer

	config   *config.Config
	revision string
}

func (j *job) sync(ctx context.Context) error {
	// 1. Read the config, the nodes, and what the last run has left.
	if err := j.readConfig(ctx); err != nil {
		return err
	}
	before, err := j.readFleet(ctx)
	if err != nil {
		return err
	}
	all, err := j.readClusterNodes(ctx)
	if err != nil {
		return err
	}
	store, err := j.openStore(ctx)
	if err != nil {
		return err
	}
	last := store.live.lastFindings()

	// 2. Add the classes, so that the nodes' new devices can be asked for. While the nodes change, the old
	// and the new policies both apply, so that no pod is admitted which a node with either config would fail.
	early := j.learn(before, all, last)
	if err := j.addObjects(ctx, store, early, before.anyBehind(j.revision)); err != nil {
		return err
	}

	// 3. Get the config to the nodes.
	after, err := j.deliver(ctx, before)
	if err != nil {
		return err
	}
	if names := after.unofferedNames(j.config, j.revision); len(names) > 0 {
		j.say("%s", describeUnoffered(names))
	}

	// 4. Write the objects for what the nodes now say, and delete those of the old config.
	if !j.Classes && !j.Policies {
		return nil
	}
	found := j.learn(after, all, last)
	if j.Policies && j.Given.LargestCardMiB == 0 && usesSizes(j.config) {
		j.say("%s", describeLargestCard(found))
	}
	if len(found.Elsewhere) > 0 {
		j.say("%s", describeElsewhere(found.Elsewhere))
	}
	return j.replaceObjects(ctx, store, found)
}

func (j *job) readConfig(ctx context.Context) error {
	configMap, err := j.client.CoreV1().ConfigMaps(j.Namespace).Get(ctx, j.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the config: %w", err)
	}
	text := []byte(configMap.Data[configKey])
	j.revision = summary.ConfigRevision(text)
	j.config, err = config.Parse(text)
	if err != nil {
		return fmt.Errorf("the ConfigMap %s/%s has no valid config, so the nodes keep their last good one:\n%w", j.Namespace, j.Name, err)
	}
	return nil
}

// addObjects changes no validating policy that exists. If the nodes are about to change, it puts the new policy beside it.
func (j *job) addObjects(ctx context.Context, s *store, found findings, changing bool) error {
	if !j.Classes && !j.Policies {
		return nil
	}
	final, _, err := j.generate(j.config, found, j.Name)
	if err != nil {
		return err
	}
	objects := s.live.additions(final)
	if changing {
		interim, _, err := j.generate(j.config, found, j.Name+interimSuffix)
		if err != nil {
			return err
		}
		objects = append(objects, s.live.interimPolicies(final, interim)...)
	}
	objects, _ = s.live.writable(objects)
	if err := s.apply(ctx, objects, found); err != nil {
		return err
	}
	if changing && j.Policies {
		wait.Sleep(ctx, policyDelay)
	}
	return nil
}

func (j *job) replaceObjects(ctx context.Context, s *store, found findings) error {
	want, notes, err := j.generate(j.config, found, j.Name)
	if err != nil {
		return err
	}
	if err := s.read(ctx); err != nil {
		return err
	}
	objects, leftAlone := s.live.writable(want)
	if err := s.apply(ctx, objects, found); err != nil {
		return err
	}
	if err := s.own(ctx, s.live.shared(want)); err != nil {
		return err
	}
	if err := s.disown(ctx, s.live.givenUp(want)); err != nil {
		return err
	}
	obsolete := s.live.obsolete(want)
	if err := s.delete(ctx, obsolete); err != nil {
		return err
	}
	for _, lines := range [][]string{describeChanges(objects, obsolete), leftAlone, s.live.appliedByHand(want), notes} {
		for _, line := range lines {
			j.say("%s", line)
		}
	}
	return nil
}

// say writes a line of the log. Helm 4 prints the whole log as one quoted string, so keep it short.
func (j *job) say(format string, args ...any) {
	_, _ = fmt.Fprintln(j.out, escape.Plain(fmt.Sprintf(format, args...)))
}
