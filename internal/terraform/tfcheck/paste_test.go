package tfcheck

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/unwilt/unwilt/internal/report"
)

// mendAll applies one snippet after another. Each must clear its finding, and bring no new fault.
func mendAll(t *testing.T, in Input) {
	t.Helper()
	for before := Check(in).Findings; len(before) > 0; {
		f := before[0]
		paste(t, in.Paths.Abs(f.File()), f.Snippet)
		after := Check(in).Findings
		for _, left := range after {
			// An access token in place of a certificate is short-lived, which is worth a note.
			note := left.Severity == report.Info && left.Code != f.Code
			if !note && !slices.ContainsFunc(before[1:], func(old report.Finding) bool { return old.Key() == left.Key() }) {
				t.Fatalf("after pasting\n%s\nthere is %+v", f.Snippet, left)
			}
		}
		before = after
	}
}

// paste does with a snippet what its reader would.
func paste(t *testing.T, path, snippet string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// hclwrite cannot add to a block that stands on one line.
	text = regexp.MustCompile(`(?m)^(\s*(?:provider|lifecycle)[^={\n]*\{)(.*)\}$`).ReplaceAll(text, []byte("$1\n$2\n}"))
	file := mustParse(t, text)
	mergeBody(t, file.Body(), mustParse(t, []byte(snippet+"\n")).Body())
	if bad := Syntax(path, file.Bytes()); bad != nil || snippet == "" {
		t.Fatalf("pasting %q gives %+v\n%s", snippet, bad, file.Bytes())
	}
	write(t, path, string(file.Bytes()))
}

func mustParse(t *testing.T, text []byte) *hclwrite.File {
	t.Helper()
	file, diags := hclwrite.ParseConfig(text, "snippet.tf", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("%v in\n%s", diags, text)
	}
	return file
}

func source(b *hclwrite.Body, name string) string {
	if attr := b.GetAttribute(name); attr != nil {
		return strings.TrimSpace(string(attr.Expr().BuildTokens(nil).Bytes()))
	}
	return ""
}

func mergeBody(t *testing.T, into, from *hclwrite.Body) {
	for _, match := range regexp.MustCompile(`# remove (.*)`).FindAllSubmatch(from.BuildTokens(nil).Bytes(), -1) {
		for name := range strings.SplitSeq(string(match[1]), ", ") {
			into.RemoveAttribute(name)
		}
	}
	for name, attr := range from.Attributes() {
		tokens := attr.Expr().BuildTokens(nil)
		if old := source(into, name); old != "" && bytes.Contains(tokens.Bytes(), []byte(restStays)) {
			inside := func(object string) *hclwrite.File { return mustParse(t, []byte(object[1:len(object)-1])) }
			merged := inside(old)
			mergeBody(t, merged.Body(), inside(source(from, name)).Body())
			tokens = mustParse(t, []byte("x = {"+string(merged.Bytes())+"}\n")).Body().GetAttribute("x").Expr().BuildTokens(nil)
		}
		into.SetAttributeRaw(name, tokens)
	}
	for _, b := range from.Blocks() {
		i := slices.IndexFunc(into.Blocks(), func(old *hclwrite.Block) bool {
			return old.Type() == b.Type() && slices.Equal(old.Labels(), b.Labels()) &&
				source(old.Body(), "alias") == source(b.Body(), "alias") && source(old.Body(), "when") == source(b.Body(), "when")
		})
		if i >= 0 {
			mergeBody(t, into.Blocks()[i].Body(), b.Body())
		} else {
			into.AppendNewline()
			into.AppendBlock(b)
		}
	}
}
