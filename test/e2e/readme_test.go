package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// readmeSteps returns the lines of the first shell block under "On a cluster".
func readmeSteps(t *testing.T) []string {
	t.Helper()
	page, err := os.ReadFile(shipped("README.md"))
	testkit.Must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## On a cluster\n")
	_, block, _ := strings.Cut(section, "```sh\n")
	block, _, found := strings.Cut(block, "\n```")
	if !found {
		t.Fatal(`the README has no shell block under "On a cluster"`)
	}
	return strings.Split(block, "\n")
}

// runReadmeStep runs a line in the checkout, on the machines that it is meant for, and returns what the last one printed.
func runReadmeStep(t *testing.T, line string, gpuNodes cluster.Nodes) (printed string) {
	t.Helper()
	script := strings.TrimPrefix(line, "sudo ") // the tests run as root
	var commands []*exec.Cmd
	switch {
	case strings.HasPrefix(script, "make "):
		commands = append(commands, exec.Command("sh", "-c", script))
	case strings.Contains(script, "# on each GPU node"):
		for _, n := range gpuNodes {
			commands = append(commands, n.Command("sh", "-c", script))
		}
	default:
		commands = append(commands, lab.Command("sh", "-c", script))
	}
	for _, cmd := range commands {
		cmd.Dir = lab.Root
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", line, err, out)
		}
		printed = string(out)
	}
	return printed
}

func TestTheREADMEsStepsRunPodsOnSeveralNodes(t *testing.T) {
	const overlay = overlayDir + "replicas/"
	nodes := lab.Nodes(t, cardsOf(16), cardsOf(16, 16), nil)
	untouched, labelled, withoutGPU := nodes[0], nodes[1], nodes[2]
	gpuNodes := cluster.Nodes{untouched, labelled}
	nodes.StandInFor("deploy/kustomize/base/daemonset.yaml", "nvcr.io/", cluster.VendorImage)
	nodes.StandInFor(overlay+"pod.yaml", "docker.io/", cluster.BusyboxImage)

	var status string
	for _, line := range readmeSteps(t) {
		line = strings.ReplaceAll(line, "NODE", labelled.Name)
		switch {
		case strings.HasPrefix(line, "kubectl apply -k"):
			runReadmeStep(t, line, gpuNodes)
			untouched.InjectNVML()
		case strings.Contains(line, " status"):
			for _, n := range gpuNodes {
				n.AwaitProxy()
			}
			status = runReadmeStep(t, line, gpuNodes)
		default:
			runReadmeStep(t, line, gpuNodes)
		}
	}

	sample := untouched.Pods()[0]
	if on := untouched.Of(sample); on != labelled {
		t.Fatalf("%v is on %s, want it on the labelled node", sample, on.Name)
	}
	labelled.AwaitStatus("default/"+sample.Metadata.Name, labelled.Cards()[0].UUID)
	if !strings.Contains(status, labelled.Cards()[1].UUID) {
		t.Errorf("the README's status lacks the labelled node's second card:\n%s", status)
	}
	labelled.AwaitAllocatable(cluster.Counts{sharedGPU: 8, gpu: 0})
	untouched.AwaitAllocatable(cluster.Counts{sharedGPU: 0, gpu: 1})
	if offered := withoutGPU.State().Capacity; len(offered) > 0 {
		t.Errorf("the node without a GPU offers %v", offered)
	}

	sampleCard := untouched.Run("kubectl", "exec", sample.Metadata.Name, "--", "sh", "-c", "echo $NVIDIA_VISIBLE_DEVICES")
	got := []string{sampleCard, untouched.Card(untouched.Start(shared))}
	slices.Sort(got)
	if want := []string{labelled.Cards()[0].UUID, labelled.Cards()[1].UUID}; !slices.Equal(got, want) {
		t.Errorf("the sample and the next shared pod see %v, want %v", got, want)
	}
	expectDevices(t, untouched, untouched.Start(whole), card0)
}
