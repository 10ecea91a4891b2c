//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// judgeLimits gives the proxy's own judgement of each card. One that cannot be limited is no failure.
func judgeLimits(ours facts.Inventory) result {
	res := result{verdict: skip, name: "limits", summary: "the driver could hold a memoryLimit on no card"}
	limitable := 0
	for _, card := range ours.Cards {
		if f := ours.ByID[card.UUID]; f.DriverLimits {
			limitable++
			res.details = append(res.details, fmt.Sprintf("GPU %d could be limited", card.Index))
		} else {
			res.details = append(res.details, fmt.Sprintf("GPU %d cannot be limited: %s", card.Index, f.WhyNoLimit))
		}
	}
	if limitable > 0 {
		res.verdict = pass
		res.summary = fmt.Sprintf("the driver could hold a memoryLimit on %d of %s", limitable, count(len(ours.Cards), "card"))
		res.details = append(res.details, "this check only reads, and does not look at the container toolkit; -try-limit tries a limit")
	}
	return res
}

// treeToJudge returns the cgroup tree by which the proxy is to judge the cards, and a function that cleans up.
//
// The proxy asks the driver about the cgroup of all pods, which a machine without a kubelet lacks. There the tree
// is a temporary directory of links, in which another cgroup stands in for that one.
func treeToJudge(root string) (_ cgroup.Tree, remove func() error, _ error) {
	const controllers = "cgroup.controllers"
	_, notV2 := os.Stat(filepath.Join(root, controllers))
	_, noKubepods := cgroup.Tree(root).Kubepods()
	if notV2 != nil || noKubepods == nil {
		return cgroup.Tree(root), func() error { return nil }, nil
	}
	// The root has none of a cgroup's files for limits, so it is the last choice.
	standIn := cgroup.Dir(root)
	if children, _ := standIn.Children(); len(children) > 0 {
		standIn = children[0]
	}
	temp, _ := filepath.Abs(os.TempDir())
	dir, err := os.MkdirTemp(temp, "gpu-check-tree-")
	if err != nil {
		return cgroup.Tree(root), func() error { return nil }, fmt.Errorf("%w; set TMPDIR to a directory that can be written", err)
	}
	err = errors.Join(
		os.Symlink(filepath.Join(root, controllers), filepath.Join(dir, controllers)),
		os.Symlink(string(standIn), filepath.Join(dir, "kubepods")),
	)
	return cgroup.Tree(dir), func() error { return os.RemoveAll(dir) }, err
}
