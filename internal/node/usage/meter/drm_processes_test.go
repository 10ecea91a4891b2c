package meter

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	holder       = "0f3a9c1e-5b7d-4e2f-8a6c-1d2e3f4a5b6c"
	card0, card1 = "0000:03:00.0", "0000:04:00.0"
	renderNode   = "/dev/dri/renderD128"
)

// madeUpProc is a /proc with only the files that the reader opens.
type madeUpProc struct {
	*testing.T
	dir string
	drm *DRM
	now time.Time
}

func newMadeUpProc(t *testing.T) *madeUpProc {
	dir := t.TempDir()
	return &madeUpProc{T: t, dir: dir, drm: NewDRM(proc.FS(dir), dir)}
}

func (p *madeUpProc) write(text string, path ...string) {
	file := filepath.Join(append([]string{p.dir}, path...)...)
	testkit.Must(p, os.MkdirAll(filepath.Dir(file), 0o700))
	testkit.Must(p, os.WriteFile(file, []byte(text), 0o600))
}

func (p *madeUpProc) start(pid int, pod string) {
	p.write("0::/kubepods/pod"+pod+"/c\n", fmt.Sprint(pid), "cgroup")
	testkit.Must(p, os.Mkdir(filepath.Join(p.dir, fmt.Sprint(pid), "fd"), 0o700))
}

func (p *madeUpProc) open(pid, fd int, file, fdinfo string) {
	link := filepath.Join(p.dir, fmt.Sprint(pid), "fd", fmt.Sprint(fd))
	_ = os.Remove(link)
	testkit.Must(p, os.Symlink(file, link))
	p.write(fdinfo, fmt.Sprint(pid), "fdinfo", fmt.Sprint(fd))
}

func fdinfoOf(card string, client, mib int, busy time.Duration) string {
	return fmt.Sprintf("drm-pdev:\t%s\ndrm-client-id:\t%d\ndrm-resident-vram:\t%d MiB\ndrm-shared-vram:\t0\ndrm-engine-gfx:\t%d ns\n", card, client, mib, busy)
}

func (p *madeUpProc) read() map[device.DriverID][]Use {
	p.now = p.now.Add(2 * time.Second)
	uses, err := p.drm.Read(map[string][]device.DriverID{holder: {card0}}, p.now)
	testkit.Must(p, err)
	return uses
}

var mainFigures = cmpopts.IgnoreFields(Use{}, "Uncounted", "DoubtfulBytes")

func (p *madeUpProc) expect(when string, want map[device.DriverID][]Use) {
	p.Helper()
	if diff := cmp.Diff(want, p.read(), mainFigures); diff != "" {
		p.Fatalf("%s (-want +got)\n%s", when, diff)
	}
}

func TestAHoldersClientsShowAtOnceAndCountOnce(t *testing.T) {
	p := newMadeUpProc(t)
	p.start(10, holder)
	p.open(10, 0, "/dev/null", fdinfoOf(card0, 9, 999, 0))
	for range 5 {
		p.expect("with no card open", map[device.DriverID][]Use{})
	}
	p.open(10, 3, renderNode, fdinfoOf(card0, 1, 100, 0))
	p.open(10, 4, renderNode, fdinfoOf(card0, 1, 100, 0))
	p.open(10, 5, renderNode, fdinfoOf(card0, 2, 20, 0))
	p.open(10, 6, "/dev/dri/card1", fdinfoOf(card1, 1, 7, 0))
	p.expect("at first", map[device.DriverID][]Use{card0: {{PID: 10, Bytes: 120 << 20}}, card1: {{PID: 10, Bytes: 7 << 20}}})

	p.open(10, 5, renderNode, fdinfoOf(card0, 2, 30, time.Second))
	p.expect("when it works", map[device.DriverID][]Use{card0: {{PID: 10, Bytes: 130 << 20, Busy: new(50)}}, card1: {{PID: 10, Bytes: 7 << 20, Busy: new(0)}}})

	p.start(11, holder)
	p.open(11, 3, renderNode, fdinfoOf(card0, 1, 100, 0))
	p.expect("after a fork", map[device.DriverID][]Use{card0: {{PID: 10, Bytes: 130 << 20, Busy: new(0)}}, card1: {{PID: 10, Bytes: 7 << 20, Busy: new(0)}}})
}

func TestWhatCannotBeSeenDoesNotPassForIdle(t *testing.T) {
	p := newMadeUpProc(t)
	p.start(10, holder)
	p.open(10, 3, renderNode, "pos:\t0\n")
	p.expect("under an old kernel", map[device.DriverID][]Use{card0: {{PID: 10, NoFigure: true}}})

	p.open(10, 3, renderNode, fdinfoOf(card0, 1, 100, 0))
	p.open(10, 4, "/dev/kfd", "")
	if u := p.read()[card0][0]; !u.Uncounted {
		t.Errorf("at its first reading the process is %+v", u)
	}
	p.expect("with ROCm", map[device.DriverID][]Use{card0: {{PID: 10, Bytes: 100 << 20}}})
}

func TestOtherProcessesAreFoundSoonIfNewAndLaterIfOld(t *testing.T) {
	p := newMadeUpProc(t)
	p.start(59, "")
	p.read()
	p.start(20, "")
	p.read()
	p.open(20, 3, renderNode, fdinfoOf(card0, 1, 1, 0))
	p.open(59, 3, renderNode, fdinfoOf(card1, 1, 2, 0))
	p.expect("at the next reading", map[device.DriverID][]Use{card0: {{PID: 20, Bytes: 1 << 20}}})
	testkit.Must(t, os.RemoveAll(filepath.Join(p.dir, "20")))
	for range maxGap {
		p.read()
	}
	p.expect("after the longest gap", map[device.DriverID][]Use{card1: {{PID: 59, Bytes: 2 << 20, Busy: new(0)}}})
}

func TestAProcessThatGetsAnOldOnesPIDIsNew(t *testing.T) {
	p := newMadeUpProc(t)
	p.write("0.0 0.0 0.0 1/9 900\n", "loadavg")
	p.start(50, "")
	p.read()
	p.write("0.0 0.0 0.0 1/9 50\n", "loadavg")
	p.open(50, 3, renderNode, fdinfoOf(card0, 1, 1, 0))
	p.expect("after the PIDs have wrapped", map[device.DriverID][]Use{card0: {{PID: 50, Bytes: 1 << 20}}})
}

func TestSysfsGivesAMDsFiguresAndNoneForIntel(t *testing.T) {
	p := newMadeUpProc(t)
	for file, text := range map[string]string{"mem_info_vram_total": "17179869184\n", "mem_info_vram_used": "3221225472\n", "gpu_busy_percent": "37\n"} {
		p.write(text, "bus/pci/devices", card0, file)
	}
	if r := ReadSysfs(sysfs.CardAt(p.dir, card0)); r.TotalMiB != 16384 || *r.UsedMiB != 3072 || *r.Busy != 37 {
		t.Errorf("AMD's card reads as %+v", r)
	}
	if r := ReadSysfs(sysfs.CardAt(p.dir, card1)); r.TotalMiB != 0 || r.UsedMiB != nil || r.Busy != nil {
		t.Errorf("a card without those files reads as %+v", r)
	}
	p.write("suspended\n", "bus/pci/devices", card0, "power/runtime_status")
	if r := ReadSysfs(sysfs.CardAt(p.dir, card0)); *r.Busy != 0 {
		t.Errorf("a suspended card was asked, and is %d%% busy", *r.Busy)
	}
}

func TestOnAnAPUTheMachinesMemoryCounts(t *testing.T) {
	p := newMadeUpProc(t)
	p.start(10, holder)
	for fd, card := range []string{card0, card1} {
		p.write(fmt.Sprint(map[string]int64{card0: 512 << 20, card1: 16 << 30}[card]), "bus/pci/devices", card, "mem_info_vram_total")
		p.write(fmt.Sprint(int64(48<<30)), "bus/pci/devices", card, "mem_info_gtt_total")
		p.open(10, fd, renderNode, fdinfoOf(card, 1, 5, 0)+"drm-resident-gtt:\t24576 MiB\ndrm-shared-gtt:\t0\n")
	}
	p.expect("beside a card", map[device.DriverID][]Use{card0: {{PID: 10, Bytes: 24581 << 20}}, card1: {{PID: 10, Bytes: 5 << 20}}})
}

func TestABufferThatPeersCanReachCountsOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		cards     [2]string
		fdinfoMiB int
		kfdMiB    []int64
		want      Use
	}{
		"on two cards":                       {cards: [2]string{card0, card1}, fdinfoMiB: 16384, kfdMiB: []int64{8192, 8192}, want: Use{PID: 10, Bytes: 8192 << 20}},
		"with unequal parts":                 {cards: [2]string{card0, card1}, fdinfoMiB: 10240, kfdMiB: []int64{8192, 2048}, want: Use{PID: 10, Bytes: 2048 << 20}},
		"on two partitions":                  {cards: [2]string{card0, card0}, fdinfoMiB: 10240, kfdMiB: []int64{8192, 2048}, want: Use{PID: 10, Bytes: 10240 << 20}},
		"without peer access":                {cards: [2]string{card0, card1}, fdinfoMiB: 4096, kfdMiB: []int64{4096, 4096, 0}, want: Use{PID: 10, Bytes: 4096 << 20}},
		"with a little of its own in fdinfo": {cards: [2]string{card0, card1}, fdinfoMiB: 4098, kfdMiB: []int64{4096, 4096, 0}, want: Use{PID: 10, Bytes: 4094 << 20}},
		"without the KFD's files":            {cards: [2]string{card0, card1}, fdinfoMiB: 16384, want: Use{PID: 10, Bytes: 16384 << 20, NoFigure: true}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newMadeUpProc(t)
			p.start(10, holder)
			p.open(10, 9, "/dev/kfd", "")
			for i, card := range tc.cards {
				p.open(10, i, renderNode, fdinfoOf(card, i, tc.fdinfoMiB, 0))
			}
			for i, mib := range tc.kfdMiB {
				p.write(fmt.Sprintln(mib<<20), "class/kfd/kfd/proc/10", fmt.Sprint("vram_", 5000+i))
			}
			if diff := cmp.Diff([]Use{tc.want}, p.read()[card0], mainFigures); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
		})
	}
}
