//go:build manuals

package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// With the tag, `go run -tags manuals ./cmd/unwilt FOLDER` writes the man pages and the completions, and does nothing
// else. The tag keeps a Markdown renderer out of the binary that kubectl starts for each token.
func init() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run -tags manuals ./cmd/unwilt FOLDER")
	}
	if err := writeManuals(new(app).root(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func writeManuals(root *cobra.Command, dir string) error {
	man := filepath.Join(dir, "man")
	completions := filepath.Join(dir, "completions")
	if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root.DisableAutoGenTag = true
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Source: "unwilt " + buildVersion(), Manual: "unwilt manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "unwilt.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_unwilt")),
		root.GenFishCompletionFile(filepath.Join(completions, "unwilt.fish"), true),
	)
}
