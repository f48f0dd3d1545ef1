// Command typecheck checks that the module in the working folder, with its tests and all that it imports, is valid Go
// on another system. It reads the sources, where `go vet` would first compile every dependency for that system.
package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "Usage: typecheck GOOS GOARCH")
		os.Exit(2)
	}
	if err := check(".", os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(dir, system, architecture string) error {
	loaded, err := packages.Load(&packages.Config{
		Mode:  packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes,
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
	return errors.Join(faults...)
}
