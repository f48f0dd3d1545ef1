// Package seed gives property tests their seed: UNWILT_TEST_SEED, or else a fixed one, so that a run can be repeated.
package seed

import (
	"cmp"
	"flag"
	"os"
	"strconv"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

const variable = "UNWILT_TEST_SEED"

// Value returns the seed.
func Value(t testing.TB) uint64 {
	t.Helper()
	text := cmp.Or(os.Getenv(variable), "1")
	seed, err := strconv.ParseUint(text, 10, 32)
	if err != nil || seed == 0 { // to rapid, 0 means a random one
		t.Fatalf("%s is %q, and must be a number from 1 to 4294967295", variable, text)
	}
	return seed
}

// Example returns a generator's nth value under the seed.
func Example[V any](t testing.TB, generator *rapid.Generator[V], n int) V {
	t.Helper()
	return generator.Example(int(Value(t)-1)<<20 + n)
}

var setFlag sync.Once

// Check is rapid.Check with the seed. The -rapid.seed that a failure prints takes precedence.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	seed := strconv.FormatUint(Value(t), 10)
	setFlag.Do(func() {
		if given := flag.Lookup("rapid.seed").Value; given.String() == "0" {
			_ = given.Set(seed) // it is a number
		}
	})
	rapid.Check(t, property)
}
