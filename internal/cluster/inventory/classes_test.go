package inventory

import (
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
)

func TestAClassHasADriverOnlyIfItsSelectorPlainlySaysSo(t *testing.T) {
	for expression, want := range map[string]Class{
		`device.driver == "share-proxy.io" && device.attributes["share-proxy.io"].resource == "a.io/gpu"`: {Driver: "share-proxy.io", Offer: "a.io/gpu"},
		"device.driver == 'gpu.a.io' &&\n  device.attributes['gpu.a.io'].type == 'gpu'":                   {Driver: "gpu.a.io"},
		`(true || (false || true)) && device.driver == "a.io"`:                                            {Driver: "a.io"},

		`device.driver == "a.io" || device.driver == "share-proxy.io"`: {},
		`device.driver == "a.io" && false || true`:                     {},
		`device.driver == "a.io" && false ? false : true`:              {},
		`!(device.driver == "a.io")`:                                   {},
		`device.driver != "a.io"`:                                      {},
		`device.driver == "share-" + "proxy.io"`:                       {},
		`true // && device.driver == "a.io"`:                           {},
	} {
		class := &resourcev1.DeviceClass{Spec: resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{
			{CEL: &resourcev1.CELDeviceSelector{Expression: expression}},
		}}}
		if got := ReadClass(class); *got != want {
			t.Errorf("%s gives %+v, want %+v", expression, *got, want)
		}
	}
}
