//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

const (
	loanTargetPercent = 2.0
	// loanReadEvery is the proxy's time between two readings while a loan is out.
	loanReadEvery = time.Second
	// borrowerMiB is above one replica's share of a card, and leaves the other holders room to begin.
	borrowerMiB, loanMiB = 12000, 12000 - 4096
	// coverCommand is the first argument with which this program runs itself to mount one file over another.
	coverCommand = "cover"
)

// measureLoan returns the CPU of a proxy under overuse: reclaim while the first GPU process has a loan.
func measureLoan(ctx context.Context, l *lab, c crowd, pods int, window time.Duration) (cpuPercent float64, err error) {
	listed := &listing{lab: l, pids: c.gpu, firstMiB: borrowerMiB}
	defer func() { err = errors.Join(err, listed.clear()) }()
	cgroup := filepath.Join(c.dir, "cgroup")
	if err := os.WriteFile(cgroup, nil, 0o600); err != nil {
		return 0, err
	}
	lendingProxy := func(r *rig) error {
		r.offerKeys = "overuse: reclaim"
		r.wrapProxy = func(cmd *exec.Cmd) { cover(cmd, cgroup, fmt.Sprintf("/proc/%d/cgroup", c.gpu[0])) }
		return measuringProxy(r)
	}
	r, err := l.newRig(ctx, smallNode, lendingProxy, plainNVIDIA)
	if err != nil {
		return 0, err
	}
	defer r.close()
	borrower, err := admitHolders(r, pods)
	if err != nil {
		return 0, r.explain(err)
	}
	visits, err := newVisitors(r)
	if err := errors.Join(err, os.WriteFile(cgroup, fmt.Appendf(nil, "0::/kubepods/pod%s/c\n", borrower), 0o600), listed.grow()); err != nil {
		return 0, err
	}
	// This visitor comes before the window and in its middle, and fails unless the loan is out.
	loan := fmt.Sprintf("device_memory_loan_bytes{device=%q} %g\n", l.gpus.Cards[0].UUID, float64(loanMiB<<20))
	visits.all = append(visits.all, visitor{everySeconds: int(window.Seconds()), visit: func() error { return visits.scrape(loan) }})
	f, err := r.idle(visits, window)
	return f.cpuPercent, err
}

// admitHolders returns the UID of one that holds the first card.
func admitHolders(r *rig, pods int) (uid string, _ error) {
	for i := range pods {
		pod, err := r.kubelet.Admit(r.ctx, fakekubelet.NewPod(fmt.Sprint("resident-", i), resource, 1))
		if err != nil {
			return "", err
		}
		if cardOf(pod.Containers[0].IDs[resource][0]) == r.lab.gpus.Cards[0].UUID {
			uid = pod.UID
		}
	}
	return uid, nil
}

// cover has a command run with a file mounted over a path, where no other process sees that.
func cover(cmd *exec.Cmd, file, path string) {
	cmd.Path = "/proc/self/exe"
	cmd.Args = append([]string{cmd.Path, coverCommand, file, path}, cmd.Args...)
	cmd.SysProcAttr = privateMounts()
}

// execCovered is the main function of that command's process, until it turns into the command.
func execCovered(file, path string, command []string) error {
	if err := syscall.Mount(file, path, "", syscall.MS_BIND, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	return syscall.Exec(command[0], command, os.Environ())
}
