package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the Makefile.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  unwilt version",
		Args:    cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			a.out.Say("unwilt " + buildVersion() + " " + runtime.GOOS + "/" + runtime.GOARCH)
		},
	}
}
