package config

import (
	"github.com/share-proxy/share-proxy/internal/lib/strictyaml"
)

// nvidiaHomes tells where each key of NVIDIA's format belongs, for one that is found elsewhere.
var nvidiaHomes = map[string]string{
	"version": "at the top",
	"sharing": "at the top",
	"flags":   "at the top",
	"imex":    "at the top",
	"node":    "at the top",
	"rules":   "at the top",

	"migStrategy": "under flags",
	"timeSlicing": "under sharing",
	"mps":         "under sharing",

	"renameByDefault":            inTimeSlicing,
	"failRequestsGreaterThanOne": inTimeSlicing,
	"resources":                  inTimeSlicing,

	"name":     inResource,
	"rename":   inResource,
	"devices":  inResource,
	"replicas": inResource,
}

const (
	inTimeSlicing = "directly under sharing.timeSlicing"
	inResource    = "in an item of sharing.timeSlicing.resources"
)

// readNVIDIA reads the config of NVIDIA's plugin. What that plugin skips is a warning here, so that
// every file that starts there starts here too.
func (c *Config) readNVIDIA(file strictyaml.File) {
	warnOfOtherDocuments(file)
	var version *value
	var s sharing
	strictyaml.Lenient{AnyCase: true, Homes: nvidiaHomes, Known: fields{
		"version": func(v value) {
			if !v.IsNull() {
				version = &v
			}
		},
		"sharing": s.read,
		"node":    c.Node.readLeniently,
		"flags":   c.noteVendorKey,
		"imex":    c.noteVendorKey,
		"resources": func(v value) {
			c.noteVendorKey(v)
			if v.IsList() {
				v.Failf("misplaced key; a list of resources belongs under sharing.timeSlicing, so check the indentation")
			}
		},
	}}.Read(file.Root)
	if version != nil && !version.IsBlank() {
		checkVersion(*version)
	}
	if s.mps != nil && !s.mps.IsNull() {
		s.mps.Failf("MPS needs NVIDIA's control daemon, and its limits follow NVIDIA's own replica count; " +
			"keep this section in the vendor's config, whose replicas pass through, or use timeSlicing here")
	}
	c.Rules = s.rules()
}

// warnOfOtherDocuments covers the fact that NVIDIA's plugin reads only the first document, even an empty one.
func warnOfOtherDocuments(file strictyaml.File) {
	if file.AfterEmpty {
		file.Root.Warnf("this document is used, although the vendor's plugin reads only the empty one above it; remove the extra ---")
	}
	for _, later := range file.Later {
		later.Warnf("another document starts here, which has no effect; remove the --- and join the two")
	}
	if file.Unread != nil {
		file.Root.Warnf("the text after the document that starts here has no effect, and is %v", file.Unread)
	}
}

// noteVendorKey records a section that is not read here. One indent too many would hide the sharing in it.
func (c *Config) noteVendorKey(section value) {
	c.VendorKeys = append(c.VendorKeys, section.Path())
	for key, v := range section.All() {
		if key == "sharing" || key == "timeSlicing" || key == "rules" {
			v.Warnf("misplaced key, which has no effect; it belongs %s, so check the indentation", nvidiaHomes[key])
		}
	}
}

// readLeniently reads our node section in an NVIDIA file. NVIDIA's plugin skips it, so nothing in it is an error.
func (n *Node) readLeniently(section value) {
	if !section.IsMap() {
		section.Warnf(`has no effect; put "key: value" lines under it, as in "facts: false", or remove it`)
		return
	}
	strictyaml.Lenient{Homes: nvidiaHomes, Known: n.fields(func(v value, to *bool) {
		if truth, ok := v.LenientBool(); ok {
			*to = truth
		} else {
			v.Warnf("has no effect; write true or false")
		}
	})}.Read(section)
}

// sharing is NVIDIA's section of that name. A file may have it, or its timeSlicing, more than once in
// different cases. NVIDIA's plugin then decodes each over the one before, and so do the methods here.
type sharing struct {
	renameByDefault, onlyOne bool
	resources, mps           *value
}

func (s *sharing) read(at value) {
	if at.IsNull() {
		at.Warnf("is empty, so nothing is shared; put timeSlicing under it, or remove it")
		return
	}
	strictyaml.Lenient{AnyCase: true, Homes: nvidiaHomes, Known: fields{
		"timeSlicing": s.readTimeSlicing,
		"mps":         func(v value) { s.mps = &v },
	}}.Read(at)
}

// readTimeSlicing matches keys exactly, since from here down NVIDIA's plugin looks them up in a map.
func (s *sharing) readTimeSlicing(at value) {
	if !at.Has("renameByDefault") {
		s.renameByDefault = false
	}
	strictyaml.Lenient{
		Homes:    nvidiaHomes,
		Required: map[string]string{"resources": "list what to share under it, and check the indentation"},
		Known: fields{
			"renameByDefault": func(v value) {
				if !v.IsNull() {
					s.renameByDefault = parseNVIDIABool(v)
				}
			},
			"failRequestsGreaterThanOne": func(v value) { s.onlyOne = !v.IsNull() && parseNVIDIABool(v) },
			"resources": func(v value) {
				if s.resources != nil {
					s.resources.Warnf("has no effect, because %s replaces it; keep one of the two", v.Path())
				}
				if len(v.Items()) == 0 && (at.Has("name") || at.Has("replicas")) {
					v.Failf("is empty, and an item's keys stand beside it; indent them, and start the item with -")
				}
				s.resources = &v
			},
		},
	}.Read(at)
}

func parseNVIDIABool(v value) bool {
	if truth, ok := v.LenientBool(); ok {
		return truth
	}
	return v.Bool() // records the mistake
}
