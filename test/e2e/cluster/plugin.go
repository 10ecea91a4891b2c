package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Plugin is kubectl share-proxy, run through the real kubectl.
type Plugin struct {
	n *Node
	// Binary is the plugin's program.
	Binary string
	flags  []string
}

// Plugin builds the plugin, unless this run already has. It acts as the administrator.
func (n *Node) Plugin() Plugin {
	n.t.Helper()
	n.must(n.cluster.installPlugin())
	return Plugin{n: n, Binary: filepath.Join(n.cluster.pluginPath(), pluginProgram.name())}
}

// pluginPath is the directory in which kubectl finds the plugin and its completion helper.
func (c *Cluster) pluginPath() string { return filepath.Join(c.State, "plugin") }

func (c *Cluster) buildPlugin() error {
	const helper = "kubectl_complete-share_proxy"
	if err := build(c.Root, pluginProgram); err != nil {
		return err
	}
	return errors.Join(
		os.Mkdir(c.pluginPath(), 0o755),
		os.Symlink(pluginProgram.path(c.Root), filepath.Join(c.pluginPath(), pluginProgram.name())),
		os.Symlink(filepath.Join(c.Root, pluginProgram.pkg, helper), filepath.Join(c.pluginPath(), helper)))
}

// As returns the plugin of another user.
func (p Plugin) As(user string) Plugin {
	p.flags = []string{"--as", user}
	return p
}

func (p Plugin) kubectl(args ...string) (string, error) {
	cmd := p.n.cluster.Command(append([]string{"kubectl"}, args...)...)
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(p.Binary)+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

// Try returns all that a command prints.
func (p Plugin) Try(args ...string) (string, error) {
	return p.kubectl(slices.Concat([]string{"share-proxy"}, args, p.flags)...)
}

// Expect runs a command, given with spaces between its words, that must succeed and print all the texts.
func (p Plugin) Expect(command string, texts ...string) string {
	p.n.t.Helper()
	out, err := p.shows(command, texts)
	p.n.must(err)
	p.log(command, out)
	return out
}

// Await is [Plugin.Expect] for what takes a moment to be true.
func (p Plugin) Await(command string, texts ...string) (out string) {
	p.n.t.Helper()
	p.n.Await(command, func() (err error) {
		out, err = p.shows(command, texts)
		return err
	})
	p.log(command, out)
	return out
}

// ExpectFailure is [Plugin.Expect] for a command that must fail.
func (p Plugin) ExpectFailure(command string, texts ...string) {
	p.n.t.Helper()
	out, err := p.Try(strings.Fields(command)...)
	if err == nil || !containsAll(out, texts) {
		p.n.t.Fatalf("%s should fail with %q; it printed:\n%s", command, texts, out)
	}
	p.log(command, out)
}

// log shows what a user would read.
func (p Plugin) log(command, out string) {
	p.n.t.Helper()
	if !strings.HasPrefix(out, "{") {
		p.n.t.Logf("$ kubectl share-proxy %s\n%s", command, out)
	}
}

func (p Plugin) shows(command string, texts []string) (string, error) {
	out, err := p.Try(strings.Fields(command)...)
	if err == nil && !containsAll(out, texts) {
		err = fmt.Errorf("%s should print %q; it printed:\n%s", command, texts, out)
	}
	return out, err
}

// Complete returns what kubectl offers a shell for the last of the words.
func (p Plugin) Complete(words ...string) (offered []string) {
	p.n.t.Helper()
	out, err := p.kubectl(append([]string{"__complete", "share-proxy"}, words...)...)
	p.n.must(err)
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, ":") && !strings.HasPrefix(line, "[Debug]") && !strings.HasPrefix(line, "Completion ended") {
			offered = append(offered, strings.TrimSpace(line))
		}
	}
	return offered
}

// ForgetPlugin does at once what the kubelet does five minutes after a plugin has left: it drops the
// name from its memory and its checkpoint, and sets it to 0 on the Node. Other plugins register again.
func (n *Node) ForgetPlugin(resource string) {
	n.t.Helper()
	n.kubelet("stop")
	n.must(os.Remove(filepath.Join(n.pluginDir(), "kubelet_internal_checkpoint")))
	n.Send(http.MethodPatch, n.Path()+"/status", Object{"status": Object{"capacity": Object{resource: "0"}, "allocatable": Object{resource: "0"}}})
	n.kubelet("start")
}
