package device

import "testing"

func TestWhichCardAnIDIsOn(t *testing.T) {
	const address = "0000:03:00.0"
	for name, tc := range map[string]struct {
		id, address string
		key         Key
		driverID    DriverID
	}{
		"an NVIDIA card goes by its UUID":             {"GPU-a", address, "GPU-a", "GPU-a"},
		"NVIDIA's own replica is on its card":         {"GPU-a::3", address, "GPU-a", "GPU-a"},
		"a MIG device is a card of its own":           {"MIG-b", address, "MIG-b", "MIG-b"},
		"Intel's share is on its card":                {"card1-12", address, "card1", address},
		"an AMD card goes by its address":             {address, address, address, address},
		"an AMD partition is measured with its card":  {"amdgpu_xcp_1", address, "example.com/gpu/amdgpu_xcp_1", address},
		"any other ID is unique only in its resource": {"0", "", "example.com/gpu/0", ""},
		"only NVIDIA's IDs end in a replica":          {"dev::3", "", "example.com/gpu/dev::3", ""},
		"a share needs both its numbers":              {"card1-x", "", "example.com/gpu/card1-x", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got := KeyOf("example.com/gpu", tc.id); got != tc.key {
				t.Errorf("KeyOf(%q) = %q, want %q", tc.id, got, tc.key)
			}
			if got := DriverIDOf(tc.id, tc.address); got != tc.driverID {
				t.Errorf("DriverIDOf(%q, %q) = %q, want %q", tc.id, tc.address, got, tc.driverID)
			}
		})
	}
}
