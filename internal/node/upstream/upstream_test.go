package upstream

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// These tests run on synctest's clock with the product's own waits. Their sleeps take no time.

// plugin is one registration of a vendor, without a socket.
type plugin struct {
	pluginapi.DevicePluginClient
	grpc.ClientStream
	lists chan []string // closed when it dies
	ctx   context.Context

	mu sync.Mutex
	// hangs says which calls wait for thaw: "" for a ping, or an Allocate's first ID.
	hangs   func(id string) bool
	thawed  chan struct{}
	refuses func(id string) bool
}

func (p *plugin) hang(on func(id string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hangs = on; on == nil {
		close(p.thawed)
	}
}

func everything(string) bool { return true }

func (p *plugin) enter(ctx context.Context, id string) error {
	p.mu.Lock()
	hangs, refuses := p.hangs != nil && p.hangs(id), id != "" && p.refuses != nil && p.refuses(id)
	p.mu.Unlock()
	if hangs {
		select {
		case <-p.thawed:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	} else if refuses {
		return status.Error(codes.Unknown, "no")
	}
	return nil
}

func (p *plugin) GetDevicePluginOptions(ctx context.Context, _ *pluginapi.Empty, _ ...grpc.CallOption) (*pluginapi.DevicePluginOptions, error) {
	return &pluginapi.DevicePluginOptions{}, p.enter(ctx, "")
}

func (p *plugin) Allocate(ctx context.Context, req *pluginapi.AllocateRequest, _ ...grpc.CallOption) (*pluginapi.AllocateResponse, error) {
	if err := p.enter(ctx, req.ContainerRequests[0].DevicesIds[0]); err != nil {
		return nil, err
	}
	return &pluginapi.AllocateResponse{ContainerResponses: []*pluginapi.ContainerAllocateResponse{{}}}, nil
}

func (p *plugin) ListAndWatch(ctx context.Context, _ *pluginapi.Empty, _ ...grpc.CallOption) (pluginapi.DevicePlugin_ListAndWatchClient, error) {
	p.ctx = ctx
	return p, nil
}

func (p *plugin) Recv() (*pluginapi.ListAndWatchResponse, error) {
	select {
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	case ids, open := <-p.lists:
		if !open {
			return nil, io.EOF
		}
		list := &pluginapi.ListAndWatchResponse{}
		for _, id := range ids {
			list.Devices = append(list.Devices, &pluginapi.Device{ID: id, Health: pluginapi.Healthy})
		}
		return list, nil
	}
}

func (p *plugin) GetState() connectivity.State { return connectivity.Ready }
func (p *plugin) Close() error                 { return nil }

func (p *plugin) list(ids string) {
	p.lists <- strings.Fields(ids)
	synctest.Wait()
}

func (p *plugin) die() {
	close(p.lists)
	synctest.Wait()
}

// world shares every device two ways, as x.io/s.
type world struct {
	*testing.T
	*Vendors
}

func inWorld(t *testing.T, test func(world)) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse([]byte(`{version: v1, rules: [{from: "*", offer: [{name: x.io/s, replicas: 2}]}]}`))
		testkit.Must(t, err)
		c := core.New(cfg, nil, time.Second)
		c.Record(core.Update{Complete: true})
		v := newVendors(c, Options{BeforeStream: func(context.Context) {}, Timing: timing.Default(), Log: slog.New(slog.DiscardHandler)})
		defer v.stop()
		test(world{t, v})
	})
}

func (w world) register(resource string) *plugin {
	time.Sleep(time.Millisecond) // so that registrations have an order
	p := &plugin{lists: make(chan []string), thawed: make(chan struct{})}
	go w.follow(&vendorConn{DevicePluginClient: p, transport: p, resource: resource, socket: resource + ".sock", options: &pluginapi.DevicePluginOptions{}, registered: time.Now()})
	return p
}

func (w world) start(resource, ids string) *plugin {
	p := w.register(resource)
	p.list(ids)
	return p
}

// want checks the devices after a while. One is marked ? while away, and ! if it takes no pod.
func (w world) want(after time.Duration, want string) {
	w.Helper()
	time.Sleep(after)
	synctest.Wait()
	var got []string
	for _, u := range w.core.Snapshot().Plan.Occupancy() {
		if u.Away {
			u.ID += "?"
		}
		if u.Free["x.io/s"] == 0 {
			u.ID += "!"
		}
		got = append(got, u.ID)
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		w.Fatalf("after %v more: got %q, want %q", after, got, want)
	}
}

// allocate asks for devices written as resource=id, and returns how long that took.
func (w world) allocate(shared bool, devices ...string) (took time.Duration, replayed bool, err error) {
	grant, begun := replicas.Grant{Shared: shared}, time.Now()
	for _, d := range devices {
		resource, id, _ := strings.Cut(d, "=")
		grant.Devices = append(grant.Devices, rename.Device{Resource: resource, ID: id})
	}
	_, replayed, err = w.Allocate(w.Context(), grant, nil)
	return time.Since(begun), replayed, err
}

func TestAnAbsentVendorsDevicesStayForAMinuteEachTime(t *testing.T) {
	inWorld(t, func(w world) {
		w.start("x.io/a", "a").die()
		w.want(50*time.Second, "a?")
		w.start("x.io/a", "a").die()
		w.want(59*time.Second, "a?")
		w.want(time.Second, "")
	})
}

func TestAPluginIsMissingFromTheEndOfItsLastStreamUntilItIsBackOrAMinuteHasPassed(t *testing.T) {
	inWorld(t, func(w world) {
		expect := func(missing bool) {
			t.Helper()
			if err := w.Missing("x.io"); (err != nil) != missing || w.Missing("y.io") != nil {
				t.Fatalf("got %v for x.io and %v for y.io; want missing=%v for the first alone", err, w.Missing("y.io"), missing)
			}
		}
		first, second := w.start("x.io/a", "a"), w.start("x.io/a", "a")
		first.die()
		expect(false)
		second.die()
		w.start("x.io/b", "b")
		time.Sleep(59 * time.Second)
		expect(true)
		third := w.start("x.io/a", "a")
		expect(false)
		third.die()
		time.Sleep(time.Minute)
		expect(false)
	})
}

func TestAVendorThatStaysDownIsReportedAsStoppedUntilItIsBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.start("x.io/a", "a").die()
		w.want(time.Minute, "")
		const want = "the vendor's plugin for x.io/a has stopped and not come back; its container may be in a restart back-off"
		if why := w.WhyNone().Error(); !strings.HasPrefix(why, want) {
			w.Errorf("with no vendor left, the cause is %q", why)
		}
		w.start("y.io/d", "d")
		if problems := w.core.Snapshot().Problems; len(problems) != 1 || !strings.HasPrefix(problems[0], want) {
			w.Errorf("beside another vendor, the problems are %q", problems)
		}
		w.start("x.io/b", "b")
		if problems := w.core.Snapshot().Problems; len(problems) > 0 {
			w.Errorf("once it is back under another name, the problems are %q", problems)
		}
	})
}

func TestAFrozenVendorCostsOneShortWaitAndIsAwayUntilItAnswers(t *testing.T) {
	inWorld(t, func(w world) {
		plugins := []*plugin{w.start("x.io/a", "a"), w.start("x.io/b", "b"), w.start("x.io/c", "c")}
		w.start("y.io/d", "d")
		for _, p := range plugins {
			p.hang(everything)
		}
		for _, most := range []time.Duration{2 * time.Second, 0} {
			if took, replayed, err := w.allocate(true, "x.io/a=a", "x.io/b=b"); took > most || !replayed || err != nil {
				w.Errorf("took %v, want at most %v; replayed: %v; %v", took, most, replayed, err)
			}
		}
		w.want(2*time.Second, "a? b? c? d")
		w.want(time.Minute, "d")
		for _, p := range plugins {
			p.hang(nil)
		}
		w.want(time.Second, "a b c d")
	})
}

func TestAFrozenVendorIsNoticedWithoutAPod(t *testing.T) {
	inWorld(t, func(w world) {
		w.start("x.io/a", "a").hang(everything)
		w.want(30*time.Second, "a?")
	})
}

func TestASlowVendorIsReplayedButNotAway(t *testing.T) {
	inWorld(t, func(w world) {
		p := w.start("x.io/a", "a b")
		p.hang(func(id string) bool { return id != "" })
		for _, most := range []time.Duration{2 * time.Second, 0} {
			if took, replayed, err := w.allocate(true, "x.io/a=a"); took > most || !replayed || err != nil {
				w.Errorf("took %v, want at most %v; replayed: %v; %v", took, most, replayed, err)
			}
		}
		w.want(9*time.Second, "a b")
		w.want(12*time.Second, "a? b?")
		p.hang(nil)
		w.want(time.Second, "a b")
	})
}

func TestARefusalLapsesIfTheVendorAnswersOnlyAdmissions(t *testing.T) {
	inWorld(t, func(w world) {
		p := w.register("x.io/a")
		p.refuses = everything
		p.list("a b")
		if _, _, err := w.allocate(true, "x.io/a=a"); err == nil {
			w.Error("the vendor's error was lost")
		}
		w.want(0, "a! b")
		w.want(time.Minute, "a b")
	})
}

func TestADeviceThatAPodHasToItselfIsNeverASpare(t *testing.T) {
	whole := func(id string) rename.Assignment {
		return rename.Assignment{Device: rename.Device{Resource: "r", ID: id}, Offers: []config.Offer{{Name: "r", Replicas: 1}}}
	}
	hidden := rename.Assignment{Device: rename.Device{Resource: "r", ID: "hidden"}}
	plan := replicas.New([]rename.Assignment{whole("held"), hidden, whole("stuck"), whole("free")})
	catalog := pool.NewCatalog(pool.Published{}, pool.Plugin{Plan: plan.WithHolds([]replicas.Hold{{Name: "r", ID: "held"}})})
	if got := spareDevice(pool.Pool{Catalog: catalog}.Occupancy(), "r", "stuck"); got != "free" {
		t.Errorf("got %q", got)
	}
}

func TestAWholeCardWaitsForASlowVendor(t *testing.T) {
	inWorld(t, func(w world) {
		p := w.start("x.io/a", "a")
		p.hang(everything)
		time.AfterFunc(9*time.Second, func() { p.hang(nil) })
		if _, replayed, err := w.allocate(false, "x.io/a=a"); replayed || err != nil {
			w.Errorf("replayed: %v; %v", replayed, err)
		}
	})
}

func TestOneStuckCardDoesNotTakeTheOthersAway(t *testing.T) {
	inWorld(t, func(w world) {
		p := w.start("x.io/a", "a b")
		p.hang(func(id string) bool { return id == "a" })
		_, _, err := w.allocate(true, "x.io/a=a")
		testkit.Must(w.T, err)
		w.want(11*time.Second, "a! b")
		w.want(time.Hour, "a! b")
		p.hang(nil)
		w.want(time.Minute, "a b")
	})
}

func TestAVendorThatIsBackReplaysOnlyWhatItStillHas(t *testing.T) {
	inWorld(t, func(w world) {
		for _, p := range []*plugin{w.start("x.io/a", "a"), w.start("x.io/b", "b"), w.start("y.io/c", "c")} {
			p.die()
		}
		w.want(0, "a? b? c?")
		w.start("x.io/new", "n")
		w.want(0, "a?! b?! c? n")
		w.start("x.io/b", "b")
		w.want(time.Second, "b c? n")
	})
}

func TestAnOldStreamThatEndsOnlyAfterTheVendorIsBackIsNotReplayed(t *testing.T) {
	inWorld(t, func(w world) {
		old := w.start("x.io/a", "a")
		old.hang(everything)
		w.start("x.io/new", "n")
		old.die()
		w.want(0, "a?! n")
	})
}

func TestAVendorThatIsBackWithNothingLosesItsDevices(t *testing.T) {
	inWorld(t, func(w world) {
		w.start("x.io/a", "a").die()
		w.start("x.io/a", "")
		w.want(0, "a?")
		w.want(time.Second, "")
	})
}

func TestALateListFromAnEndedStreamDoesNotOutlastIt(t *testing.T) {
	inWorld(t, func(w world) {
		old := w.register("x.io/a")
		w.start("x.io/a", "now")
		old.list("before")
		old.die()
		w.want(0, "now")
	})
}

func TestAFailedFetchClosesADeviceOnlyIfOthersWork(t *testing.T) {
	for want, refuses := range map[string]func(string) bool{"a! b": func(id string) bool { return id == "a" }, "a b": everything} {
		inWorld(t, func(w world) {
			p := w.register("x.io/a")
			p.refuses = refuses
			p.list("a b")
			w.want(time.Hour, want)
		})
	}
}
