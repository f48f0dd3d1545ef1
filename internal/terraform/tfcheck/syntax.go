package tfcheck

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Syntax returns a project.unreadable finding if text does not parse as the kind of file that shownPath
// names: .tf, .tofu or .tfvars, each also with .json. It returns nil for any other file.
func Syntax(shownPath string, text []byte) *report.Finding {
	name := strings.TrimSuffix(shownPath, ".json")
	variables := strings.HasSuffix(name, ".tfvars")
	if !variables && !strings.HasSuffix(name, ".tf") && !strings.HasSuffix(name, ".tofu") {
		return nil
	}
	_, bad := parse(shownPath, text, variables)
	if bad == nil {
		return nil
	}
	if bad == tooLarge {
		// Terraform has no such limit, so work may well go on.
		return &report.Finding{
			Code: report.ProjectUnreadable, Severity: report.Info, Where: shownPath,
			Message: "The file is not checked: " + bad.cause + ".", Fix: "Split it into smaller files.",
		}
	}
	return &report.Finding{
		Code: report.ProjectUnreadable, Severity: report.Error, Where: report.At(shownPath, bad.line),
		Message: "The file does not parse: " + bad.cause + ".",
		Fix:     "Correct it. Until then no plan can run here, so Terraform cannot renew a token.",
	}
}

// flaw is why a file does not parse.
type flaw struct {
	line  int
	cause string
}

// firstFlaw uses only a diagnostic's summary, because its detail can quote the file.
func firstFlaw(diags hcl.Diagnostics) *flaw {
	for _, d := range diags {
		if d.Severity != hcl.DiagError {
			continue
		}
		bad := &flaw{cause: strings.ToLower(d.Summary[:1]) + d.Summary[1:]}
		if d.Subject != nil {
			bad.line = d.Subject.Start.Line
		}
		return bad
	}
	return nil
}

// block is a block of either syntax, or a whole file.
type block struct {
	kind   string
	labels []string
	at     hcl.Range
	attrs  map[string]hclsyntax.Expression
	blocks []*block
}

// parse reads a file of code or, with variables, of variable values.
func parse(path string, text []byte, variables bool) (*block, *flaw) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if bad := tooBig(text); bad != nil {
		return nil, bad
	}
	if strings.HasSuffix(path, ".json") {
		return parseJSON(path, text, variables)
	}
	tokens, _ := hclsyntax.LexConfig(text, path, hcl.InitialPos)
	if bad := tooDeep(tokens); bad != nil {
		return nil, bad
	}
	file, diags := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if bad := firstFlaw(diags); bad != nil {
		return nil, bad
	}
	body := file.Body.(*hclsyntax.Body)
	if variables && len(body.Blocks) > 0 {
		return nil, &flaw{body.Blocks[0].TypeRange.Start.Line, "a variables file holds only NAME = VALUE, and no blocks"}
	}
	return nativeBlock(&hclsyntax.Block{Body: body}), nil
}

var tooLarge = &flaw{cause: fmt.Sprintf("it is larger than the limit of %d MiB or %d words and signs", maxFileBytes/textfile.MiB, maxTokens)}

// tooBig estimates from the bytes what the lexer would make of them, since it takes some 400 bytes a token.
func tooBig(text []byte) *flaw {
	tokens, unclosed, inWord := 0, 0, false
	for i, c := range text {
		word := c == '_' || c >= utf8.RuneSelf || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c))
		if c != ' ' && (!word || !inWord) {
			tokens++
		}
		switch inWord = word; c {
		case '[', '(', '{':
			// Far above the real limit, because brackets in strings and comments count here too.
			if unclosed++; unclosed > maxOperators {
				return nestingFlaw(1 + bytes.Count(text[:i], []byte("\n")))
			}
		case ']', ')', '}':
			unclosed--
		}
	}
	if tokens > maxTokens || len(text) > maxFileBytes {
		return tooLarge
	}
	return nil
}

func nativeBlock(from *hclsyntax.Block) *block {
	b := &block{kind: from.Type, labels: from.Labels, at: from.TypeRange, attrs: map[string]hclsyntax.Expression{}}
	for name, attr := range from.Body.Attributes {
		b.attrs[name] = attr.Expr
	}
	for _, child := range from.Body.Blocks {
		b.blocks = append(b.blocks, nativeBlock(child))
	}
	return b
}

// parseExpression parses text that stands at a known place, or returns nil.
func parseExpression(text string, at hcl.Range) hclsyntax.Expression {
	tokens, _ := hclsyntax.LexExpression([]byte(text), at.Filename, at.Start)
	if tooDeep(tokens) != nil {
		return nil
	}
	expr, diags := hclsyntax.ParseExpression([]byte(text), at.Filename, at.Start)
	if diags.HasErrors() {
		return nil
	}
	return expr
}

func nestingFlaw(line int) *flaw {
	return &flaw{line, fmt.Sprintf("it nests deeper than the limit of %d levels", maxNesting)}
}

// tooDeep refuses what would overflow the stack of HCL's parser, which no recover can catch.
func tooDeep(tokens hclsyntax.Tokens) *flaw {
	type level struct {
		closer    hclsyntax.TokenType
		operators int
		// multiline says that a line break does not end an expression here.
		multiline bool
	}
	open, operators := []level{{closer: hclsyntax.TokenEOF}}, 0
	for _, t := range tokens {
		top := &open[len(open)-1]
		endsLine := t.Type == hclsyntax.TokenNewline || t.Type == hclsyntax.TokenComment && bytes.HasSuffix(t.Bytes, []byte("\n"))
		switch {
		case t.Type == top.closer && len(open) > 1:
			operators -= top.operators
			open = open[:len(open)-1]
		case t.Type == hclsyntax.TokenComma || endsLine && !top.multiline:
			operators -= top.operators
			top.operators = 0
		case t.Type == hclsyntax.TokenIdent:
			top.multiline = top.multiline || len(open) > 1 && top.operators == 0 && string(t.Bytes) == "for"
		case endsLine, t.Type == hclsyntax.TokenComment, t.Type == hclsyntax.TokenStringLit, t.Type == hclsyntax.TokenQuotedLit:
		default:
			if t.Type != hclsyntax.TokenTemplateInterp {
				top.operators++
				operators++
			}
			if closer, opens := closerOf(t.Type); opens {
				open = append(open, level{closer: closer, multiline: t.Type != hclsyntax.TokenOBrace})
			}
		}
		if len(open) > maxNesting {
			return nestingFlaw(t.Range.Start.Line)
		}
		if operators > maxOperators {
			return &flaw{t.Range.Start.Line, fmt.Sprintf("an expression has more than the limit of %d parts", maxOperators)}
		}
	}
	return nil
}

func closerOf(t hclsyntax.TokenType) (hclsyntax.TokenType, bool) {
	switch t {
	case hclsyntax.TokenOBrace:
		return hclsyntax.TokenCBrace, true
	case hclsyntax.TokenOBrack:
		return hclsyntax.TokenCBrack, true
	case hclsyntax.TokenOParen:
		return hclsyntax.TokenCParen, true
	case hclsyntax.TokenOQuote:
		return hclsyntax.TokenCQuote, true
	case hclsyntax.TokenOHeredoc:
		return hclsyntax.TokenCHeredoc, true
	case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
		return hclsyntax.TokenTemplateSeqEnd, true
	default:
		return t, false
	}
}
