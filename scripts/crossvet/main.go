// Command crossvet makes the checks of `go vet` on the module in the working folder, with its tests, as it is on
// another system. It reads the sources, where `go vet` would first compile every dependency for that system.
package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/analysis/suite/vet"
	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "Usage: crossvet GOOS GOARCH")
		os.Exit(2)
	}
	if err := check(".", os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(dir, system, architecture string) error {
	loaded, err := packages.Load(&packages.Config{
		Mode:  packages.LoadAllSyntax | packages.NeedModule,
		Dir:   dir,
		Env:   append(os.Environ(), "GOOS="+system, "GOARCH="+architecture, "CGO_ENABLED=0"),
		Tests: true,
	}, "./...")
	if err != nil {
		return err
	}
	var faults []error
	for pkg := range packages.Postorder(loaded) {
		for _, fault := range pkg.Errors {
			faults = append(faults, fault)
		}
	}
	if len(faults) > 0 {
		return errors.Join(faults...)
	}
	return analyze(loaded)
}

func analyze(loaded []*packages.Package) error {
	graph, err := checker.Analyze(vet.Suite, loaded, nil)
	if err != nil {
		return err
	}
	var faults []error
	for _, action := range graph.Roots {
		faults = append(faults, action.Err)
		for _, found := range action.Diagnostics {
			faults = append(faults, fmt.Errorf("%s: %s", action.Package.Fset.Position(found.Pos), found.Message))
		}
	}
	return errors.Join(faults...)
}
