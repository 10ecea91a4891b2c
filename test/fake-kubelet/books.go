package fakekubelet

import (
	"maps"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// allocation is what one container got of one resource. It never changes.
type allocation struct {
	container, resource string
	ids                 []string // sorted
	byNUMA              map[int64][]string
	reply               *pluginapi.ContainerAllocateResponse
	checkpointEntry     []byte
}

// books records who has which ID. Nothing links the books of two names.
type books struct {
	byPod map[string][]*allocation // by UID; has dead pods until they are collected
	// inUse, by resource, runs ahead of byPod: an ID is marked when it is
	// chosen, and some failures leave it marked until the next rebuild.
	inUse map[string]map[string]bool
}

func (b *books) restore(byPod map[string][]*allocation) {
	b.byPod = maps.Clone(byPod)
	b.rebuild()
}

func (b *books) rebuild() {
	b.inUse = map[string]map[string]bool{}
	for _, allocations := range b.byPod {
		for _, a := range allocations {
			b.mark(a.resource, a.ids...)
		}
	}
}

func (b *books) mark(resource string, ids ...string) {
	if b.inUse[resource] == nil {
		b.inUse[resource] = map[string]bool{}
	}
	for _, id := range ids {
		b.inUse[resource][id] = true
	}
}

// record does not mark the IDs again, so a rebuild during the RPC leaves them free until the next one.
func (b *books) record(uid string, a *allocation) {
	b.byPod[uid] = append(b.byPod[uid], a)
}

func (b *books) of(uid, container string) (found []*allocation) {
	for _, a := range b.byPod[uid] {
		if a.container == container {
			found = append(found, a)
		}
	}
	return found
}

func (b *books) held(uid, container, resource string) []string {
	for _, a := range b.of(uid, container) {
		if a.resource == resource {
			return a.ids
		}
	}
	return nil
}

// Forgotten returns the names of which a live pod has an ID that the kubelet takes for free.
// That follows a PodResources List during an Allocate, just after another pod has ended.
func (k *Kubelet) Forgotten() (names []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.pods {
		for _, a := range k.books.byPod[p.uid] {
			if !k.books.inUse[a.resource][a.ids[0]] {
				names = append(names, a.resource)
			}
		}
	}
	return sortedSet(names)
}

// Stranded counts the healthy IDs of a name that the kubelet takes for in use though no pod ever got
// them, as after a failed preference. They stay so until another pod's IDs are freed.
func (k *Kubelet) Stranded(name string) (count int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	exact := books{byPod: k.books.byPod}
	exact.rebuild()
	for id := range k.books.inUse[name] {
		if list := k.listOf(name); list != nil && inSorted(list.healthy, id) && !exact.inUse[name][id] {
			count++
		}
	}
	return count
}

// Collect frees the IDs of dead pods, as a PodResources List by any other client does.
func (k *Kubelet) Collect() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.collect()
}

// collect frees the IDs of dead pods. It leaves the checkpoint as it is.
func (k *Kubelet) collect() {
	if k.podResources.justStarted {
		return
	}
	live := make(map[string]bool, len(k.pods))
	for _, p := range k.pods {
		live[p.uid] = true
	}
	if k.opts.KeepsLastPod {
		live[k.lastAdmitted] = true
	}
	before := len(k.books.byPod)
	maps.DeleteFunc(k.books.byPod, func(uid string, _ []*allocation) bool { return !live[uid] })
	if len(k.books.byPod) < before {
		k.books.rebuild()
	}
}
