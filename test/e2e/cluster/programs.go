package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// program is one that the tests build from source, into the checkout's bin/e2e.
type program struct {
	// module is a directory of the checkout.
	module string
	pkg    string
	tags   string
	// static is for a program that needs no C library.
	static bool
}

var (
	proxyProgram      = program{module: ".", pkg: "./cmd/share-proxy", tags: "grpcnotrace"}
	controllerProgram = program{module: ".", pkg: "./cmd/share-proxy-controller", tags: proxyProgram.tags}
	pluginProgram     = program{module: ".", pkg: "./cmd/kubectl-share_proxy"}
	nvidiaProgram     = program{module: "test/e2e/nvidia", pkg: "github.com/NVIDIA/k8s-device-plugin/cmd/nvidia-device-plugin"}
	hookProgram       = program{module: "test/e2e/nvidia", pkg: "github.com/NVIDIA/nvidia-container-toolkit/cmd/nvidia-cdi-hook"}
	intelProgram      = program{module: "test/e2e/intel", pkg: "github.com/intel/intel-device-plugins-for-kubernetes/cmd/gpu_plugin", static: true}
	genericProgram    = program{module: "test/e2e/generic", pkg: "github.com/squat/generic-device-plugin", static: true}
)

// Build builds every program that a test may ask for, so that no compiler slows a cluster later. It starts none.
func Build() error {
	root, err := findCheckout()
	if err != nil {
		return err
	}
	return build(root, proxyProgram, controllerProgram, pluginProgram, nvidiaProgram, intelProgram, genericProgram)
}

func findCheckout() (string, error) {
	root, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/share-proxy/share-proxy"))
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	return root, nil
}

// build is quick for a program that is up to date.
func build(root string, programs ...program) error {
	for _, p := range programs {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-tags="+p.tags, "-o", p.path(root), p.pkg)
		cmd.Dir = filepath.Join(root, p.module)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=1")
		if p.static {
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		}
		if _, err := output(cmd); err != nil {
			return fmt.Errorf("build %s: %w", p.name(), err)
		}
	}
	return nil
}

func (p program) name() string { return filepath.Base(p.pkg) }

func (p program) path(root string) string { return filepath.Join(root, "bin", "e2e", p.name()) }
