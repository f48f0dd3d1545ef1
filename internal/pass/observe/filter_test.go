package observe_test

import (
	"testing"

	"github.com/unwilt/unwilt/internal/rig/scene"
)

func TestTheKeysInAWebhooksAddressAreHidden(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	s.Write("unwilt.yaml",
		"webhooks: [{url: 'https://example.com/services/averylongpathword?key=anotherlongword', secretEnv: KEY}]\n")
	filter := s.Pass().Filter
	for text, want := range map[string]bool{"averylongpathword": true, "anotherlongword": true, "services": false} {
		if filter.Contains(text) != want {
			t.Errorf("%s is hidden: %t", text, !want)
		}
	}
}
