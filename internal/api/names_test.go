package api

import "testing"

func TestSlug(t *testing.T) {
	for product, want := range map[string]string{
		"Tesla T4": "tesla-t4", "NVIDIA A100-SXM4-40GB": "nvidia-a100-sxm4-40gb", " Radeon™ (Pro)/W7900\n": "radeon-pro-w7900", "?": "",
	} {
		if got := Slug(product); got != want {
			t.Errorf("Slug(%q) = %q, want %q", product, got, want)
		}
	}
}
