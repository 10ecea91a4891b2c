package fakekubelet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"
)

const checkpointName = "kubelet_internal_checkpoint"

// CheckpointFile returns the path of the device manager's checkpoint. The file
// has the real JSON shape, but its Checksum is not computed as the real one is.
// It is absent until the first list message.
func (k *Kubelet) CheckpointFile() string { return filepath.Join(k.PluginDir(), checkpointName) }

type checkpointEntry struct {
	PodUID        string
	ContainerName string
	ResourceName  string
	DeviceIDs     map[int64][]string
	AllocResp     []byte
}

func encodeEntry(uid string, a *allocation) ([]byte, error) {
	reply, err := proto.MarshalOptions{Deterministic: true}.Marshal(a.reply)
	if err != nil {
		return nil, fmt.Errorf("encode the reply for the checkpoint: %w", err)
	}
	return mustJSON(checkpointEntry{uid, a.container, a.resource, a.byNUMA, reply}), nil
}

// mustJSON takes only types whose encoding cannot fail.
func mustJSON[T string | []string | checkpointEntry](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// SetGarbled rewrites the checkpoint, now and at every later write, in a form that nobody else can
// read, or properly again. The kubelet's own books are not affected.
func (k *Kubelet) SetGarbled(on bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.garbled = on
	return k.writeCheckpoint()
}

// LoseCheckpoint restarts the kubelet without its checkpoint. Its pods keep running, and it takes
// their IDs for free.
func (k *Kubelet) LoseCheckpoint() error {
	k.Stop()
	k.mu.Lock()
	k.checkpointed = map[string][]*allocation{}
	clear(k.resources)
	err := remove(k.CheckpointFile())
	k.mu.Unlock()
	if err != nil {
		return err
	}
	return k.Start()
}

func (k *Kubelet) writeCheckpoint() error {
	k.checkpointed = maps.Clone(k.books.byPod)
	k.checkpointErr = nil
	k.checkpoints++
	content := k.encodeCheckpoint()
	if k.garbled {
		content = []byte(`{"Version":2}`)
	}
	if err := replaceFile(k.CheckpointFile(), content); err != nil {
		k.checkpointErr = fmt.Errorf("write the checkpoint: %w", err)
	}
	return k.checkpointErr
}

// encodeCheckpoint joins parts that were encoded earlier, because encoding
// 50,000 IDs again for each allocation would dwarf everything else.
func (k *Kubelet) encodeCheckpoint() []byte {
	var entries [][]byte
	for _, uid := range slices.Sorted(maps.Keys(k.books.byPod)) {
		for _, a := range k.books.byPod[uid] {
			entries = append(entries, a.checkpointEntry)
		}
	}
	out := []byte(`{"Data":{"PodDeviceEntries":`)
	if entries == nil {
		out = append(out, "null"...)
	} else {
		out = fmt.Appendf(out, "[%s]", bytes.Join(entries, []byte(",")))
	}

	out = append(out, `,"RegisteredDevices":{`...)
	separator := ""
	for _, name := range slices.Sorted(maps.Keys(k.resources)) {
		list := k.resources[name].list
		if list == nil {
			continue
		}
		out = fmt.Appendf(out, "%s%s:", separator, mustJSON(name))
		if list.healthyJSON == nil {
			out = append(out, "[]"...)
		} else {
			out = append(out, list.healthyJSON...)
		}
		separator = ","
	}
	return fmt.Appendf(out, `}},"Checksum":%d}`, crc32.ChecksumIEEE(out))
}

// replaceFile never lets a reader see half a file.
func replaceFile(path string, content []byte) error {
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	err := os.WriteFile(temp, content, 0o600)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, remove(temp))
	}
	return nil
}
