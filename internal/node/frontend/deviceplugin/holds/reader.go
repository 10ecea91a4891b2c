package holds

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	k8swait "k8s.io/apimachinery/pkg/util/wait"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/unixrpc"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// podList is an answer of PodResources. It has a pod from before its admission, but not the devices
// of its plain init containers.
type podList struct {
	// pods has every pod by namespace/name, with its slots.
	pods map[string][]device.Slot
	// connection is the same for lists that came from one run of the kubelet.
	connection int
}

// kubelet is where the evidence comes from. It serves one caller at a time.
type kubelet interface {
	// checkpoint reads the file. One that does not exist yet is empty, and reported as absent.
	checkpoint() (pods checkpoint, absent bool, err error)
	// list also makes the kubelet free the devices of dead pods.
	list(context.Context) (*podList, error)
	// awaitRewrite calls provoke, and reports whether the checkpoint was then rewritten before ctx ended.
	awaitRewrite(ctx context.Context, provoke func() bool) bool
	close()
}

// reader gets the evidence from the real kubelet.
type reader struct {
	socket, file string
	conn         *grpc.ClientConn
	connections  int

	// The checkpoint rarely changes between reads, and parsing it costs more than reading it.
	seed   maphash.Seed
	sum    uint64
	parsed checkpoint
}

func newReader(podResourcesSocket, kubeletDir string) *reader {
	return &reader{
		socket: podResourcesSocket,
		file:   filepath.Join(kubeletDir, api.CheckpointFile),
		seed:   maphash.MakeSeed(),
	}
}

func (r *reader) checkpoint() (_ checkpoint, absent bool, _ error) {
	data, err := os.ReadFile(r.file)
	if errors.Is(err, fs.ErrNotExist) {
		return checkpoint{}, true, nil
	}
	sum := maphash.Bytes(r.seed, data)
	if err == nil && (r.parsed == nil || sum != r.sum) {
		r.sum = sum
		r.parsed, err = parseCheckpoint(data)
	}
	if err != nil {
		return nil, false, fmt.Errorf("cannot read the kubelet's checkpoint %s, "+
			"so no card can switch between whole, shared and memory use: %w; "+
			"share-proxy must run as root, with access to that directory", r.file, err)
	}
	return r.parsed, false, nil
}

func (r *reader) awaitRewrite(ctx context.Context, provoke func() bool) bool {
	before, _ := os.Stat(r.file) // nil if there is none yet
	provoked := provoke()
	if !provoked {
		return false
	}
	backoff := k8swait.Backoff{Duration: time.Millisecond / 2, Factor: 2, Steps: math.MaxInt, Cap: 16 * time.Millisecond}
	for wait.Sleep(ctx, backoff.Step()) {
		now, err := os.Stat(r.file)
		if err != nil {
			continue
		}
		if before == nil || !os.SameFile(before, now) || !now.ModTime().Equal(before.ModTime()) {
			return true
		}
	}
	return false
}

func (r *reader) list(ctx context.Context) (*podList, error) {
	resp, err := r.call(ctx)
	// A connection from before a kubelet restart is dead, and the rate limit is shared with every
	// other client. Another try usually gets past both.
	for try := 1; try < 3 && (status.Code(err) == codes.Unavailable || status.Code(err) == codes.ResourceExhausted); try++ {
		if wait.Sleep(ctx, 10*time.Millisecond) {
			resp, err = r.call(ctx)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list pods at %s, so cards are released late: %w; if the kubelet is running, "+
			"point --pod-resources-socket and its volume at pod-resources/ in the kubelet's --root-dir", r.socket, err)
	}
	list := &podList{pods: make(map[string][]device.Slot, len(resp.PodResources)), connection: r.connections}
	for _, pod := range resp.PodResources {
		// A pod that is being deleted can be listed beside its successor of the same name.
		name := pod.Namespace + "/" + pod.Name
		slots := list.pods[name]
		for _, container := range pod.Containers {
			for _, devices := range container.Devices {
				for _, id := range devices.DeviceIds {
					slots = append(slots, device.Slot{Name: devices.ResourceName, ID: id})
				}
			}
		}
		list.pods[name] = slots
	}
	return list, nil
}

func (r *reader) call(ctx context.Context) (resp *podresources.ListPodResourcesResponse, err error) {
	if r.conn == nil {
		r.conn, err = unixrpc.Dial(ctx, r.socket)
		if err != nil {
			return nil, err
		}
		r.connections++
	}
	resp, err = podresources.NewPodResourcesListerClient(r.conn).List(ctx, &podresources.ListPodResourcesRequest{})
	if err != nil && status.Code(err) != codes.ResourceExhausted {
		r.close()
	}
	return resp, err
}

func (r *reader) close() {
	if r.conn != nil {
		_ = r.conn.Close()
		r.conn = nil
	}
}
