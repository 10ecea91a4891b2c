package holds

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/share-proxy/share-proxy/internal/util/unixrpc"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// Reader asks the kubelet what pods hold. It serves one caller at a time.
type Reader struct {
	socket, checkpoint string
	conn               *grpc.ClientConn
	connections        int

	// The checkpoint rarely changes between reads, and parsing it costs more than reading it.
	seed   maphash.Seed
	sum    uint64
	stored map[Key]Stored
}

// NewReader returns a reader that connects when it is first used.
func NewReader(podResourcesSocket, kubeletDir string) *Reader {
	return &Reader{socket: podResourcesSocket, checkpoint: filepath.Join(kubeletDir, CheckpointFile), seed: maphash.MakeSeed()}
}

// Read looks at both sources. PodResources comes first, because that call makes the kubelet free
// the devices of dead pods.
func (r *Reader) Read(ctx context.Context) Reading {
	reading := Reading{Begun: time.Now()}
	if err := r.list(ctx, &reading); err != nil {
		reading.Err = fmt.Errorf("cannot list pods at %s, so no device is released: %w; if the kubelet is running, "+
			"point --pod-resources-socket and its volume at pod-resources/ in the kubelet's --root-dir", r.socket, err)
	}
	return r.withCheckpoint(reading)
}

// Rewritten calls provoke, waits until the kubelet has rewritten its checkpoint or ctx ends, and
// returns the reading with the checkpoint as it is then.
func (r *Reader) Rewritten(ctx context.Context, reading Reading, provoke func() bool) Reading {
	before, err := os.Stat(r.checkpoint)
	if err != nil || !provoke() {
		return reading
	}
	for pause := time.Millisecond; wait.Sleep(ctx, pause); pause = min(2*pause, 16*time.Millisecond) {
		if now, err := os.Stat(r.checkpoint); err != nil || !os.SameFile(before, now) || !now.ModTime().Equal(before.ModTime()) {
			break
		}
	}
	return r.withCheckpoint(reading)
}

func (r *Reader) withCheckpoint(reading Reading) Reading {
	var err error
	if reading.Stored, err = r.readCheckpoint(); err != nil && reading.Err == nil {
		reading.Err = fmt.Errorf("cannot read the kubelet's checkpoint %s, so no device is released: %w; "+
			"share-proxy must run as root, with access to that directory", r.checkpoint, err)
	}
	return reading
}

func (r *Reader) readCheckpoint() (map[Key]Stored, error) {
	data, err := os.ReadFile(r.checkpoint)
	if errors.Is(err, fs.ErrNotExist) {
		return map[Key]Stored{}, nil
	} else if err != nil {
		return nil, err
	}
	if sum := maphash.Bytes(r.seed, data); r.stored == nil || sum != r.sum {
		if r.stored, err = parseCheckpoint(data); err != nil {
			return nil, err
		}
		r.sum = sum
	}
	return r.stored, nil
}

func (r *Reader) list(ctx context.Context, into *Reading) error {
	resp, err := r.call(ctx)
	// A connection from before a kubelet restart is dead, and the rate limit is shared with every
	// other client. Both pass at once.
	for try := 1; try < 3 && (status.Code(err) == codes.Unavailable || status.Code(err) == codes.ResourceExhausted); try++ {
		if wait.Sleep(ctx, 10*time.Millisecond) {
			resp, err = r.call(ctx)
		}
	}
	if err != nil {
		return err
	}
	into.Live, into.Pods, into.Connection = map[Key]string{}, make(map[string]bool, len(resp.PodResources)), r.connections
	for _, pod := range resp.PodResources {
		name := pod.Namespace + "/" + pod.Name
		into.Pods[name] = true
		for _, container := range pod.Containers {
			for _, devices := range container.Devices {
				for _, id := range devices.DeviceIds {
					into.Live[Key{devices.ResourceName, id}] = name
				}
			}
		}
	}
	return nil
}

func (r *Reader) call(ctx context.Context) (resp *podresources.ListPodResourcesResponse, err error) {
	if r.conn == nil {
		if r.conn, err = unixrpc.Dial(ctx, r.socket); err != nil {
			return nil, err
		}
		r.connections++
	}
	resp, err = podresources.NewPodResourcesListerClient(r.conn).List(ctx, &podresources.ListPodResourcesRequest{})
	if err != nil && status.Code(err) != codes.ResourceExhausted {
		r.Close()
	}
	return resp, err
}

// Close drops the connection.
func (r *Reader) Close() {
	if r.conn != nil {
		_ = r.conn.Close()
		r.conn = nil
	}
}
