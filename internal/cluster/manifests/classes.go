package manifests

import (
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	k8svalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/share-proxy/share-proxy/internal/api"
)

type classSpec struct {
	ExtendedResourceName string          `yaml:"extendedResourceName,omitempty"`
	Selectors            []classSelector `yaml:"selectors"`
}

type classSelector struct {
	CEL celSelector `yaml:"cel"`
}

type celSelector struct {
	Expression string `yaml:"expression"`
}

// classes returns a DeviceClass for each name that some rule offers through DRA.
func classes(resources []resource) (objects []object, err error) {
	owners := map[string]string{}
	for _, r := range resources {
		if !r.has(viaDRA) {
			continue
		}
		class := api.ClassName(r.name)
		if owner, taken := owners[class]; taken {
			err = errors.Join(err, fmt.Errorf("%s and %s would both get the DeviceClass %s; rename one of them", owner, r.name, class))
		}
		owners[class] = r.name
		err = errors.Join(err, checkClass(r))
		objects = append(objects, newObject("resource.k8s.io/v1", "DeviceClass", class, specOfClass(r)))
	}
	return objects, err
}

// classResourceName is the resource name that Kubernetes itself gives to the DeviceClass of a name.
func classResourceName(name string) string {
	return resourceapi.ResourceDeviceClassPrefix + api.ClassName(name)
}

// checkClass says why no class can serve a name.
func checkClass(r resource) error {
	memory := slices.IndexFunc(r.feeds, memoryViaDRA)
	counted := slices.IndexFunc(r.feeds, countedViaDRA)
	class := api.ClassName(r.name)
	switch {
	case memory >= 0 && counted >= 0:
		return fmt.Errorf("%s has a memoryUnit in rules[%d] and none in rules[%d], and one DeviceClass cannot serve both; "+
			"give the memory offer a name of its own", r.name, r.feeds[memory].ruleIndex, r.feeds[counted].ruleIndex)
	case len(r.name) > api.MaxAttribute:
		return fmt.Errorf("%s is too long: DRA takes names of at most %d characters; shorten it", r.name, api.MaxAttribute)
	case len(k8svalidation.IsDNS1123Subdomain(class)) > 0:
		return fmt.Errorf("%s would get the DeviceClass %s, which is not a valid name; "+
			"rename it so that each dot stands between letters or digits", r.name, class)
	}
	return nil
}

func specOfClass(r resource) classSpec {
	expression := fmt.Sprintf("device.driver == %q && device.attributes[%[1]q].%s == %q", api.Driver, api.ResourceAttribute, r.name)
	spec := classSpec{Selectors: []classSelector{{CEL: celSelector{Expression: expression}}}}
	// A memory name stays unmapped, or a request for N would get one unit on each of N cards.
	if !r.has(memoryViaDRA) {
		spec.ExtendedResourceName = r.name
	}
	return spec
}
