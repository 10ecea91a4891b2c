package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait-for-toolkit",
		Short: "Wait until the GPU Operator has set up NVIDIA's container toolkit",
		Long: `Wait until the GPU Operator has set up NVIDIA's container toolkit on this node.

It runs as an init container, because a container that is made any earlier does not get NVML.`,
		Args: noArgs,
	}
	file := cmd.Flags().String("ready-file", "/run/nvidia/validations/toolkit-ready", "the file that the operator's validator writes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		for first := true; ; first = false {
			if _, err := os.Stat(*file); err == nil {
				return nil
			} else if !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("cannot look for --ready-file: %w; mount its directory, and run as root", err)
			}
			if first {
				cmd.Printf("waiting for %q; if this lasts, see the pod nvidia-operator-validator on this node\n", *file)
			}
			if !wait.Sleep(ctx, 500*time.Millisecond) {
				return errors.New("stopped before the toolkit was ready")
			}
		}
	}
	return cmd
}
