package why

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// survey is the answer of all the nodes to a pod that has none yet.
type survey struct {
	// causes group the nodes by their answer. If the pod asks for nothing that share-proxy offers, only reservations count.
	causes []Finding
	// lacking is how many nodes that the pod may use are not known to have room.
	lacking int
	// withholding has those of them that withhold devices.
	withholding Finding
}

// survey takes the pod's asks of share-proxy, and those of other plugins. Pods that are alike share one result.
func (f *fleet) survey(pod *corev1.Pod, ours, others []ask) survey {
	key := fmt.Sprintf("%s %#v %#v", fingerprint(pod), ours, others)
	if f.keptFor(pod.UID) != nil {
		key += string(pod.UID)
	}
	s, known := f.surveys[key]
	if !known {
		s = f.askEachNode(needsOf(pod), ours, others)
		f.surveys[key] = s
	}
	return s
}

func (f *fleet) askEachNode(n needs, ours, others []ask) (s survey) {
	var withholding []Node
	groups := map[Cause]map[string][]Node{}
	for _, h := range f.hosts {
		c := n.consider(h)
		if detail := c.withholds(); detail != "" && c.barred == "" {
			withholding = append(withholding, Node{Name: c.Name, Detail: detail})
		}
		if len(ours) == 0 && (c.kept.cause == "" || c.barred != "" || c.tooSmall != "" || c.lacks(others) != "") {
			continue
		}
		o := c.kept
		if len(ours) > 0 {
			o = c.judge(ours, others)
		}
		if c.barred == "" && c.kept.cause == "" && o.cause != hasRoom {
			s.lacking++
		}
		if o.cause == notOffered && c.NoGPU() {
			continue // nobody expects a GPU's name there
		}
		if groups[o.cause] == nil {
			groups[o.cause] = map[string][]Node{}
		}
		groups[o.cause][o.resource] = append(groups[o.cause][o.resource], Node{Name: c.Name, Detail: o.detail})
	}
	for _, m := range meanings {
		for _, resource := range slices.Sorted(maps.Keys(groups[m.cause])) {
			s.causes = append(s.causes, f.withNodes(m.finding(resource), groups[m.cause][resource]))
		}
	}
	s.withholding = f.withNodes(meaningOf(withheld).finding(""), withholding)
	return s
}

func (f *fleet) withNodes(finding Finding, all []Node) Finding {
	finding.Nodes = all
	if f.brief && len(all) > examples {
		finding.Nodes = slices.Clone(all[:examples])
		finding.OmittedNodes = len(all) - examples
	}
	return finding
}
