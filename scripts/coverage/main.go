// Command coverage prints how much of some packages a profile covers, and fails if that is too little for any. It
// counts what all test binaries ran together, which `go test -cover` does not.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/tools/cover"
)

func main() {
	least := flag.Float64("least", 0, "the percentage of statements that each package must have covered")
	packages := flag.String("packages", "", "their folders, with commas between")
	flag.Parse()
	profiles, err := cover.ParseProfiles(flag.Arg(0))
	if err == nil {
		err = check(os.Stdout, profiles, strings.Split(*packages, ","), *least)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(out io.Writer, profiles []*cover.Profile, folders []string, least float64) error {
	var short []error
	for _, folder := range folders {
		percent := covered(profiles, path.Clean(folder))
		fmt.Fprintf(out, "%5.1f%%  %s\n", percent, folder)
		if percent < least {
			short = append(short, fmt.Errorf("%s has less than %g%% covered", folder, least))
		}
	}
	return errors.Join(short...)
}

// covered is 0 for a folder that the profiles do not have.
func covered(profiles []*cover.Profile, folder string) (percent float64) {
	var ran, all int
	for _, file := range profiles {
		if !strings.HasSuffix(path.Dir(file.FileName), "/"+folder) {
			continue
		}
		for _, block := range file.Blocks {
			all += block.NumStmt
			ran += block.NumStmt * min(block.Count, 1)
		}
	}
	return 100 * float64(ran) / float64(max(all, 1))
}
