package main

import (
	"strings"
	"testing"

	"golang.org/x/tools/cover"
)

// Two test binaries each ran one block of a; neither ran the third, nor anything of a/b.
const profile = `mode: set
m/a/x.go:1.1,2.1 5 1
m/a/x.go:3.1,4.1 4 0
m/a/x.go:5.1,6.1 1 0
m/a/b/y.go:1.1,2.1 9 0
m/a/x.go:1.1,2.1 5 0
m/a/x.go:3.1,4.1 4 1
`

func TestEachPackageMustReachTheFloor(t *testing.T) {
	profiles, err := cover.ParseProfilesFromReader(strings.NewReader(profile))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		folder string
		least  float64
		passes bool
	}{{"./a", 90, true}, {"./a", 91, false}, {"./a/b", 1, false}, {"./gone", 1, false}} {
		var out strings.Builder
		if err := check(&out, profiles, []string{c.folder}, c.least); (err == nil) != c.passes {
			t.Errorf("%+v: %v, after %s", c, err, &out)
		}
	}
}
