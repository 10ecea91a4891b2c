package inventory

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
)

// Consent is the value of an opt-in that is true or false.
type Consent int8

// A malformed value counts as Refused.
const (
	Unsaid Consent = iota
	Given
	Refused
)

// OptIns are those of a pod or a namespace.
type OptIns struct {
	Movable Consent
	// IdleAfter is 0 if it is not set, or malformed.
	IdleAfter time.Duration
	// Mistakes has a sentence for each malformed value.
	Mistakes []string
}

// Namespace has the opt-ins for all its pods.
type Namespace struct {
	Meta
	OptIns      OptIns
	Terminating bool
}

// ReadNamespace reduces one.
func ReadNamespace(namespace *corev1.Namespace) *Namespace {
	return &Namespace{Meta: metaOf(namespace), OptIns: optInsOf(namespace), Terminating: namespace.DeletionTimestamp != nil}
}

// PriorityClass says whether share-proxy may preempt for pods that the scheduler may not.
type PriorityClass struct {
	Meta
	Preempts bool
	Mistakes []string
}

// ReadPriorityClass reduces one.
func ReadPriorityClass(class *schedulingv1.PriorityClass) *PriorityClass {
	r := optInReader{object: class}
	consent := r.consent(api.PreemptKey)
	return &PriorityClass{Meta: metaOf(class), Preempts: consent == Given, Mistakes: r.mistakes}
}

func optInsOf(object metav1.Object) OptIns {
	r := optInReader{object: object}
	movable := r.consent(api.MovableKey)
	idleAfter := r.duration(api.EvictIdleAfterKey)
	return OptIns{Movable: movable, IdleAfter: idleAfter, Mistakes: r.mistakes}
}

// optInReader collects the mistakes in one object's opt-ins.
type optInReader struct {
	object   metav1.Object
	mistakes []string
}

// value returns that of the annotation or the label. It is empty, and so malformed, if the two differ.
func (r *optInReader) value(key string) (value, shown string, set bool) {
	annotation, annotated := r.object.GetAnnotations()[key]
	label, labelled := r.object.GetLabels()[key]
	annotation = strings.TrimSpace(annotation)
	switch {
	case annotated && labelled && annotation != label:
		return "", fmt.Sprintf("%.40q as an annotation and %.40q as a label", annotation, label), true
	case annotated:
		return annotation, fmt.Sprintf("%.40q", annotation), true
	case labelled:
		return label, fmt.Sprintf("%.40q", label), true
	}
	return "", "", false
}

func (r *optInReader) consent(key string) Consent {
	value, shown, set := r.value(key)
	if !set {
		return Unsaid
	}
	given, err := strconv.ParseBool(value)
	if err != nil {
		r.mistakes = append(r.mistakes, fmt.Sprintf(`%s is %s, which counts as "false"; set it to "true" or "false"`, key, shown))
	}
	if given {
		return Given
	}
	return Refused
}

func (r *optInReader) duration(key string) time.Duration {
	value, shown, set := r.value(key)
	if !set {
		return 0
	}
	duration, err := time.ParseDuration(value)
	if err != nil || duration <= 0 {
		r.mistakes = append(r.mistakes, fmt.Sprintf("%s is %s, and is ignored; set it to a time such as 30m or 2h, and write a day as 24h", key, shown))
		return 0
	}
	return duration
}
