package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/share-proxy/share-proxy/internal/api"
)

// flagsFromEnv gives each flag that the command line left out the value of its variable.
func flagsFromEnv(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		variable := api.EnvPrefix + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !f.Changed && f.Name != "help" {
			if bad := flags.Set(f.Name, value); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, bad))
			}
		}
	})
	return err
}

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, not %q; see %[1]s --help", cmd.CommandPath(), args[0])
	}
	return nil
}

func addVendorDirFlag(cmd *cobra.Command, dir *string, usage string) {
	cmd.Flags().StringVar(dir, "vendor-dir", "/var/run/share-proxy", usage)
	_ = cmd.MarkFlagDirname("vendor-dir")
}

// choice is a flag with a fixed set of values.
type choice struct {
	value   string
	allowed []string
}

func addChoiceFlag(cmd *cobra.Command, name, short, usage string, allowed ...string) *choice {
	c := &choice{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(c, name, short, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("choose one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// labelFlag collects key=value pairs.
type labelFlag map[string]string

func (l labelFlag) String() string { return labels.Set(l).String() }
func (l labelFlag) Type() string   { return "key=value" }

func (l labelFlag) Set(text string) error {
	set, err := labels.ConvertSelectorToLabelsMap(text)
	if err != nil {
		return errors.New("write a valid label, such as share-proxy.io/replicas=4")
	}
	maps.Copy(l, set)
	return nil
}

// printable is what status and plan produce.
type printable interface{ Text() string }

func printAs(format *choice, w io.Writer, p printable) error {
	if format.value == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(p)
	}
	_, err := io.WriteString(w, p.Text())
	return err
}
