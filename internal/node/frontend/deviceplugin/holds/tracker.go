package holds

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// readTimeout bounds a list, and the wait for a rewrite, since an admission may be waiting.
const readTimeout = time.Second

// Options say where the evidence comes from.
type Options struct {
	KubeletDir, PodResourcesSocket string
	// Pods is nil if there is no Pod watch.
	Pods core.PodWatch
	// ResendList sends the kubelet a list again, which makes it rewrite its checkpoint.
	// It reports false if no stream is open.
	ResendList func() bool
	Timing     timing.Timing
}

// Tracker keeps the core's holds up to date. Its methods may be called from any goroutine.
type Tracker struct {
	opts    Options
	core    *core.Core
	kubelet kubelet
	// turn is a lock whose wait can be cancelled. It is held during a read, so that reads are applied in their order.
	turn chan struct{}
	// readSoon is rung when the holds should be read ahead of their time.
	readSoon wait.Bell
	grants   atomic.Int64
	// mayList is the answer of [Tracker.MayList].
	mayList atomic.Bool

	mu      sync.Mutex
	records *records
	// failed is set if the last read had an error.
	failed bool
}

// NewTracker returns a tracker that has read nothing yet.
func NewTracker(c *core.Core, opts Options) *Tracker {
	return newTracker(c, opts, newReader(opts.PodResourcesSocket, opts.KubeletDir))
}

func newTracker(c *core.Core, opts Options, k kubelet) *Tracker {
	return &Tracker{
		opts:     opts,
		core:     c,
		kubelet:  k,
		turn:     make(chan struct{}, 1),
		readSoon: wait.NewBell(),
		records:  newRecords(),
	}
}

// Close drops the connection to the kubelet. Nothing else may be running.
func (t *Tracker) Close() { t.kubelet.close() }

// NewOwner returns the key under which to reserve one request.
func (t *Tracker) NewOwner() core.Owner {
	return core.Owner("grant/" + strconv.FormatInt(t.grants.Add(1), 10))
}

// Confirm notes that the kubelet is being given a reservation of name. If that has a device on a NUMA
// node and the Pod watch shows no pod in admission, the kubelet's pods are listed now, so that
// [Tracker.PassesOn] can tell this pod's next container from another pod.
func (t *Tracker) Confirm(ctx context.Context, owner core.Owner, name string, onNUMANode bool) {
	t.mu.Lock()
	begun := t.records.tick()
	needsList := onNUMANode && (!t.records.watching || !awaitsAdmission(t.records.pods, name))
	t.mu.Unlock()
	if needsList {
		t.Refresh(ctx)
	}
	t.record(func(r *records) {
		var listAtGrant *podList
		if r.listedAt > begun {
			listAtGrant = r.list
		}
		allocation := t.core.Confirm(owner)
		r.addGrant(owner, allocation, listAtGrant)
	})
	t.readSoon.Ring()
}

// MayList reports whether the kubelet can be sent a list. One that lacks a held ID can panic a kubelet
// that has just started, so the holds must have been read. A missing or damaged checkpoint is the
// exception: such a kubelet knows no holds either, and only a list makes it write the file anew.
// The core announces a change whenever the answer turns true.
func (t *Tracker) MayList() bool { return t.mayList.Load() }

// NoteStream notes that the kubelet has opened a stream. The first list makes it rewrite its
// checkpoint, which then also has what an earlier proxy granted to a pod that is still in admission.
func (t *Tracker) NoteStream() { t.readSoon.Ring() }

// NoteCall notes that the kubelet has begun a preference or an Allocate for a name.
func (t *Tracker) NoteCall(name string) { t.record(func(r *records) { r.seeCall(name) }) }

// NoteOffered notes held IDs that the kubelet has offered as free.
func (t *Tracker) NoteOffered(name string, ids []string) {
	t.record(func(r *records) { r.seeOffered(name, ids) })
	t.readSoon.Ring()
}

// PassesOn reports whether held IDs can be taken for the requesting pod's own, from an init container.
// Call [Tracker.LookAgain] first. If the Pod watch lags, it asks the API server for the pod's spec.
func (t *Tracker) PassesOn(ctx context.Context, name string, held []string, onNUMANode bool) bool {
	judge := func(fresh core.Pods) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		if fresh == nil {
			fresh = t.records.pods
		}
		return t.records.passesOn(name, held, onNUMANode, fresh)
	}
	if passes := judge(nil); passes || !onNUMANode || t.opts.Pods == nil {
		return passes
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	fresh, err := t.opts.Pods.List(ctx)
	return err == nil && judge(fresh)
}

// Notes explains the holds that are kept for lack of evidence, and names the pods whose holds are not all known.
func (t *Tracker) Notes() []string {
	plan, _ := t.core.Plan()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records.notes(plan)
}

// Refresh reads the kubelet's records as they are.
func (t *Tracker) Refresh(ctx context.Context) {
	t.read(ctx, func(*records, *replicas.Plan) bool { return false })
}

// LookAgain reads the kubelet's records and has it rewrite its checkpoint. It reports whether it could
// read the checkpoint. During an admission the records then have every earlier grant, and no dead pod.
func (t *Tracker) LookAgain(ctx context.Context) (verified bool) {
	verified, _ = t.read(ctx, func(*records, *replicas.Plan) bool { return true })
	return verified
}

// record changes the records, and passes the outcome on to the core.
func (t *Tracker) record(see func(*records)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	see(t.records)
	plan, _ := t.core.Plan()
	t.records.markPartial(plan.Lists)
	u := t.records.takeUpdate()
	if u.Complete || len(u.Holders)+len(u.Ended) > 0 {
		t.core.Record(u)
	}
}

func (t *Tracker) tick() tick {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records.tick()
}

// read takes in the checkpoint and PodResources. If wantsRewrite then says so, it has the kubelet
// rewrite the checkpoint, which costs the kubelet a sync to disk, and takes that in too.
func (t *Tracker) read(ctx context.Context, wantsRewrite func(*records, *replicas.Plan) bool) (readable, rewritten bool) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return false, false
	}
	_, absent, fileErr := t.readCheckpoint()

	listBegun := t.tick()
	listing, cancel := context.WithTimeout(ctx, readTimeout)
	list, listErr := t.kubelet.list(listing)
	cancel()
	if ctx.Err() != nil {
		return false, false
	}
	// A missing file means a new node only if the kubelet answers.
	readable = fileErr == nil && (!absent || listErr == nil)
	var rewrite bool
	t.record(func(r *records) {
		plan, _ := t.core.Plan()
		r.seeList(list, listBegun, plan.Lists)
		r.update.Complete = readable
		if fileErr == nil || errors.Is(fileErr, errDamaged) {
			t.mayList.Store(true)
		}
		rewrite = wantsRewrite(r, plan)
	})

	if rewrite {
		rewriteBegun := t.tick()
		if t.awaitRewrite(ctx) {
			rewritten, fileErr = t.readRewritten(rewriteBegun, listBegun)
		}
	}
	t.report(errors.Join(fileErr, listErr))
	return readable || rewritten, rewritten
}

// readCheckpoint takes in the checkpoint as it is. The caller has the turn.
func (t *Tracker) readCheckpoint() (file checkpoint, absent bool, err error) {
	begun := t.tick()
	file, absent, err = t.kubelet.checkpoint()
	if err == nil {
		t.record(func(r *records) { r.seeCheckpoint(file, begun) })
	}
	return file, absent, err
}

// awaitRewrite asks the kubelet to rewrite its checkpoint, and reports whether it did so in time.
func (t *Tracker) awaitRewrite(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return t.kubelet.awaitRewrite(ctx, t.opts.ResendList)
}

// readRewritten takes in a checkpoint that the kubelet wrote after begun, and reports whether it could.
func (t *Tracker) readRewritten(begun, listBegun tick) (bool, error) {
	file, absent, err := t.kubelet.checkpoint()
	if err != nil || absent {
		return false, err
	}
	t.record(func(r *records) {
		r.seeRewritten(file, begun, listBegun)
		r.update.Complete = true
	})
	return true, nil
}

// report notes how a read has ended.
func (t *Tracker) report(err error) {
	t.core.SetProblem("holds", err)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failed = err != nil
}
