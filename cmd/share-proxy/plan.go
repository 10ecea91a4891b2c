package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/spf13/cobra"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/input/reload"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/internal/node/report/preview"
)

type planFlags struct {
	config, nodeFile, vendorDir string
	devices                     []string
	labels                      labelFlag
	live, strict                bool
	format                      *choice
}

func newPlanCommand() *cobra.Command {
	f := planFlags{labels: labelFlag{}}
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Check a config, and show what a node would offer with it",
		Long: `Check a config. Given a node, also show what that node would offer. Nothing is changed.

Exit code 0: fine. 1: the config or a flag is invalid. 2: something would be withheld or
not applied, or with --strict, the config has a warning or a rule looks like a mistake on that node.`,
		Example: `  share-proxy plan --config config.yaml
  share-proxy plan --config config.yaml --device 'count=2,product=Tesla T4,memory=14967Mi'
  kubectl exec -i -n share-proxy ds/share-proxy -- share-proxy plan --live --config - <config.yaml`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.InOrStdin(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "the config file, or - for standard input (default: the built-in one)")
	flags.StringArrayVar(&f.devices, "device", nil, "devices, as `key=value,...` with the keys resource (default nvidia.com/gpu), "+
		"count, id, index, product, memory, parent, pciModel, pciAddress and driverLimits; may be repeated")
	flags.StringVar(&f.nodeFile, "node-file", "", "a YAML file with labels: and devices:, which has the keys of --device")
	flags.Var(f.labels, "node-label", "a label of the node; may be repeated")
	flags.BoolVar(&f.live, "live", false, "take the devices, labels and pods from the proxy in this container, and show what would change")
	flags.BoolVar(&f.strict, "strict", false, "exit with 2 also if the config has a warning, or a rule looks like a mistake on the node")
	addVendorDirFlag(cmd, &f.vendorDir, "with --live, the running proxy's --vendor-dir")
	f.format = addChoiceFlag(cmd, "output", "o", "the format", "text", "json")
	return cmd
}

func (f *planFlags) run(in io.Reader, out io.Writer) error {
	cfg, err := f.load(in)
	if err != nil {
		return err
	}
	var result preview.Result
	switch described := f.nodeFile != "" || len(f.devices) > 0; {
	case f.live && described:
		return errors.New("--live takes its devices from the running proxy; leave out --device and --node-file")
	case f.live:
		running, err := describe.Fetch(f.vendorDir, describe.Request{Inputs: true})
		if err != nil {
			return err
		}
		result = preview.Compare(cfg, running, f.labels)
	case described:
		node, err := f.node()
		if err != nil {
			return err
		}
		result = preview.Plan(cfg, node)
	case len(f.labels) > 0:
		return errors.New("--node-label needs a node to judge; add --device, --node-file or --live")
	default:
		return f.runWithoutNode(cfg, out)
	}
	result.Notes = append(result.Notes, describe.ConfigNotes(cfg)...)
	if err := printAs(f.format, out, result); err != nil {
		return err
	}
	if len(result.Problems) > 0 || (f.strict && result.Unmatched) {
		return errFindings
	}
	return f.judgeWarnings(cfg)
}

// runWithoutNode judges only the config's warnings, since no rule can match a device here.
func (f *planFlags) runWithoutNode(cfg *config.Config, out io.Writer) (err error) {
	if f.format.value == "text" {
		verdict := "The config is valid."
		if len(cfg.Warnings) > 0 {
			verdict = "The config is valid, but has warnings."
		}
		_, err = io.WriteString(out, verdict+" Add --device, --node-file or --live to see what a node would offer.\n"+
			status.Section("Notes", append(preview.Node{}.LimitNotes(cfg), describe.ConfigNotes(cfg)...)))
	} else {
		result := preview.Plan(cfg, preview.Node{})
		result.Notes = append(result.Notes, describe.ConfigNotes(cfg)...)
		err = printAs(f.format, out, result)
	}
	return cmp.Or(err, f.judgeWarnings(cfg))
}

func (f *planFlags) judgeWarnings(cfg *config.Config) error {
	if f.strict && len(cfg.Warnings) > 0 {
		return errFindings
	}
	return nil
}

func (f *planFlags) load(in io.Reader) (*config.Config, error) {
	if f.config != "-" {
		return reload.Load(f.config)
	}
	return reload.Read("standard input (which kubectl exec passes on only with -i)", in)
}

func (f *planFlags) node() (preview.Node, error) {
	node := preview.Node{Labels: map[string]string{}}
	if f.nodeFile != "" {
		file, err := os.Open(f.nodeFile)
		if err != nil {
			return node, fmt.Errorf("--node-file: %w", err)
		}
		defer func() { _ = file.Close() }()
		if err := node.Read(file); err != nil {
			return node, fmt.Errorf("%s is not a valid node file:\n%w", f.nodeFile, err)
		}
	}
	maps.Copy(node.Labels, f.labels)
	var errs []error
	for _, device := range f.devices {
		errs = append(errs, node.AddDevice(device))
	}
	if err := errors.Join(errs...); err != nil || len(node.Devices) > 0 {
		return node, err
	}
	return node, fmt.Errorf("%s describes no device; add a list under the key devices", f.nodeFile)
}
