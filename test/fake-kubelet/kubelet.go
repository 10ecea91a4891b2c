package fakekubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// ErrStopped is returned by calls that need a running kubelet.
var ErrStopped = errors.New("the kubelet is stopped")

// Options configures a Kubelet. The zero value acts as Kubernetes 1.34 does.
type Options struct {
	// Seed fixes every choice that a real kubelet leaves to map order.
	Seed uint64
	// WipeAllFiles makes each start delete regular files in the plugin
	// directory as well as sockets, as 1.30 to 1.32 do.
	WipeAllFiles bool
	// KeepsLastPod frees the IDs of the pod that was admitted last only once
	// another is admitted, and lists finished pods, as 1.30 and 1.31 do.
	KeepsLastPod bool
	// DialTimeout bounds the dial back to a registering plugin. Default: 10 s.
	DialTimeout time.Duration
	// MaxMessageBytes is the largest message taken from a plugin. Default: 4 MiB.
	MaxMessageBytes int
}

// Kubelet is a fake kubelet. Its methods are safe for concurrent use, also
// from inside a plugin's handlers, except that admissions wait for each other.
type Kubelet struct {
	root string
	opts Options

	lifecycle sync.Mutex    // serialises Start and Stop
	admission chan struct{} // full while a pod is being admitted

	mu      sync.Mutex
	changed chan struct{} // closed and replaced at each change of State
	run     *run          // nil while stopped
	rng     *rand.Rand
	listRNG *rand.Rand // apart from rng, so that a poller cannot change allocations

	resources    map[string]*resource
	pods         map[string]*pod // live pods, by name
	finished     map[string]*pod // those that have ended but still exist
	podsCreated  int
	lastAdmitted string // a UID
	books        books
	violations   []Violation

	checkpointed  map[string][]*allocation // what a restart would read back
	checkpointErr error
	checkpoints   int
	garbled       bool

	podResources podResourcesState
}

// run holds what lives from one Start to the next Stop.
type run struct {
	ctx     context.Context
	cancel  context.CancelFunc
	servers []*grpc.Server
	wg      sync.WaitGroup
	clients map[string]*client // by name alone, which is why an old stream can end a new one
}

// Start starts a kubelet whose directories lie under root, and creates them if
// need be. Keep root short: a Unix socket's path may have only 107 bytes.
// The caller must call Stop.
func Start(root string, opts Options) (*Kubelet, error) {
	opts.DialTimeout = cmp.Or(opts.DialTimeout, 10*time.Second)
	opts.MaxMessageBytes = cmp.Or(opts.MaxMessageBytes, 4<<20)
	k := &Kubelet{
		root:         root,
		opts:         opts,
		admission:    make(chan struct{}, 1),
		changed:      make(chan struct{}),
		rng:          rand.New(rand.NewPCG(opts.Seed, 1)),
		listRNG:      rand.New(rand.NewPCG(opts.Seed, 2)),
		resources:    map[string]*resource{},
		pods:         map[string]*pod{},
		finished:     map[string]*pod{},
		checkpointed: map[string][]*allocation{},
	}
	if err := k.Start(); err != nil {
		return nil, err
	}
	return k, nil
}

// PluginDir returns the directory that holds kubelet.sock and plugins' sockets.
func (k *Kubelet) PluginDir() string { return filepath.Join(k.root, "device-plugins") }

// Socket returns the path of the socket on which plugins register.
func (k *Kubelet) Socket() string { return filepath.Join(k.PluginDir(), "kubelet.sock") }

// PodResourcesSocket returns the path of the PodResources socket.
func (k *Kubelet) PodResourcesSocket() string {
	return filepath.Join(k.root, "pod-resources", "kubelet.sock")
}

// Start starts a stopped kubelet again. It wipes the plugin directory and goes
// back to the allocations of the last checkpoint, those of dead pods included.
// Known resources have no devices until their plugins register and list again.
func (k *Kubelet) Start() error {
	k.lifecycle.Lock()
	defer k.lifecycle.Unlock()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.run != nil {
		return errors.New("the kubelet is already running")
	}

	podResourcesListener, err := listen(k.PodResourcesSocket())
	if err != nil {
		return err
	}
	if err := wipe(k.PluginDir(), k.opts.WipeAllFiles); err != nil {
		return errors.Join(fmt.Errorf("wipe the plugin directory: %w", err), podResourcesListener.Close())
	}
	registrationListener, err := listen(k.Socket())
	if err != nil {
		return errors.Join(err, podResourcesListener.Close())
	}

	r := &run{clients: map[string]*client{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.serve(podResourcesListener, func(s *grpc.Server) {
		podresourcesapi.RegisterPodResourcesListerServer(s, &podResourcesServer{k: k})
	})
	r.serve(registrationListener, func(s *grpc.Server) {
		pluginapi.RegisterRegistrationServer(s, &registrationServer{k: k, run: r})
	})
	k.lastAdmitted = ""
	k.run = r
	k.books.restore(k.checkpointed)
	k.notify()
	return nil
}

// Stop ends the kubelet as a kill would: connections drop and socket files
// stay. Pods keep running. Stopping a stopped kubelet does nothing.
func (k *Kubelet) Stop() {
	k.lifecycle.Lock()
	defer k.lifecycle.Unlock()

	k.mu.Lock()
	r := k.run
	k.run = nil
	for _, res := range k.resources {
		res.forgetPlugin()
	}
	k.notify()
	k.mu.Unlock()
	if r == nil {
		return
	}

	r.cancel()
	for _, s := range r.servers {
		s.Stop()
	}
	r.wg.Wait()
	// An admission in flight must not write into the books of the next run.
	k.admission <- struct{}{}
	<-k.admission
}

// Restart is Stop followed by Start.
func (k *Kubelet) Restart() error {
	k.Stop()
	return k.Start()
}

// unlocked runs f without k.mu, which the caller holds. The real kubelet too
// lets lists and PodResources calls through while it waits for a plugin.
func (k *Kubelet) unlocked(f func()) {
	k.mu.Unlock()
	defer k.mu.Lock()
	f()
}

func shuffled[T any](rng *rand.Rand, s []T) []T {
	rng.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
	return s
}
