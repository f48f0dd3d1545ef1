// Package tfcode reads Terraform code, within limits and without running anything. It says what the code
// declares, where a resource has moved to, what an output refers to, and which variables are secret.
package tfcode

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Limits on one file.
const (
	MaxFileBytes = 4 * textfile.MiB
	MaxTokens    = 250_000
	maxNesting   = 200  // brackets and quotes inside each other
	maxOperators = 5000 // in one expression, where each deepens the tree
)

// Flaw is why a file does not parse.
type Flaw struct {
	Line  int
	Cause string
}

// firstFlaw uses only a diagnostic's summary, because its detail can quote the file.
func firstFlaw(diags hcl.Diagnostics) *Flaw {
	for _, d := range diags {
		if d.Severity != hcl.DiagError {
			continue
		}
		bad := &Flaw{Cause: strings.ToLower(d.Summary[:1]) + d.Summary[1:]}
		if d.Subject != nil {
			bad.Line = d.Subject.Start.Line
		}
		return bad
	}
	return nil
}

// Block is a block of either syntax, or a whole file.
type Block struct {
	Kind   string
	Labels []string
	At     hcl.Range
	Attrs  map[string]hclsyntax.Expression
	Blocks []*Block
}

// Parse reads a file of code or, with variables, of variable values.
func Parse(path string, text []byte, variables bool) (*Block, *Flaw) {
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
		line := body.Blocks[0].TypeRange.Start.Line
		return nil, &Flaw{line, "a variables file holds only NAME = VALUE, and no blocks"}
	}
	return nativeBlock(&hclsyntax.Block{Body: body}), nil
}

// TooLarge is the flaw of a file that Terraform may well read.
var TooLarge = &Flaw{Cause: fmt.Sprintf(
	"it is larger than the limit of %d MiB or %d words and signs", MaxFileBytes/textfile.MiB, MaxTokens)}

// tooBig estimates from the bytes what the lexer would make of them, since it takes some 400 bytes a token.
func tooBig(text []byte) *Flaw {
	tokens, unclosed, inWord := 0, 0, false
	for i, c := range text {
		word := c == '_' || c >= utf8.RuneSelf || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c))
		if c != ' ' && (!word || !inWord) {
			tokens++
		}
		inWord = word
		switch c {
		case '[', '(', '{':
			// Far above the real limit, because brackets in strings and comments count here too.
			unclosed++
			if unclosed > maxOperators {
				return nestingFlaw(1 + bytes.Count(text[:i], []byte("\n")))
			}
		case ']', ')', '}':
			unclosed--
		}
	}
	if tokens > MaxTokens || len(text) > MaxFileBytes {
		return TooLarge
	}
	return nil
}

func nativeBlock(from *hclsyntax.Block) *Block {
	b := &Block{Kind: from.Type, Labels: from.Labels, At: from.TypeRange, Attrs: map[string]hclsyntax.Expression{}}
	for name, attr := range from.Body.Attributes {
		b.Attrs[name] = attr.Expr
	}
	for _, child := range from.Body.Blocks {
		b.Blocks = append(b.Blocks, nativeBlock(child))
	}
	return b
}

// ParseExpression parses text that stands at a known place, or returns nil.
func ParseExpression(text string, at hcl.Range) hclsyntax.Expression {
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

func nestingFlaw(line int) *Flaw {
	return &Flaw{line, fmt.Sprintf("it nests deeper than the limit of %d levels", maxNesting)}
}

// tooDeep refuses what would overflow the stack of HCL's parser, which no recover can catch.
func tooDeep(tokens hclsyntax.Tokens) *Flaw {
	type level struct {
		closer    hclsyntax.TokenType
		operators int
		// multiline says that a line break does not end an expression here.
		multiline bool
	}
	open, operators := []level{{closer: hclsyntax.TokenEOF}}, 0
	for _, t := range tokens {
		top := &open[len(open)-1]
		switch {
		case t.Type == top.closer && len(open) > 1:
			operators -= top.operators
			open = open[:len(open)-1]
		case t.Type == hclsyntax.TokenComma || endsLine(t) && !top.multiline:
			operators -= top.operators
			top.operators = 0
		case t.Type == hclsyntax.TokenIdent:
			top.multiline = top.multiline || len(open) > 1 && top.operators == 0 && string(t.Bytes) == "for"
		case isFiller(t.Type):
		default:
			if t.Type != hclsyntax.TokenTemplateInterp {
				top.operators++
				operators++
			}
			if closer, opens := closerOf(t.Type); opens {
				open = append(open, level{closer: closer, multiline: t.Type != hclsyntax.TokenOBrace})
			}
		}
		if bad := pastLimits(len(open), operators, t.Range.Start.Line); bad != nil {
			return bad
		}
	}
	return nil
}

func pastLimits(nesting, operators, line int) *Flaw {
	switch {
	case nesting > maxNesting:
		return nestingFlaw(line)
	case operators > maxOperators:
		return &Flaw{line, fmt.Sprintf("an expression has more than the limit of %d parts", maxOperators)}
	default:
		return nil
	}
}

func endsLine(t hclsyntax.Token) bool {
	return t.Type == hclsyntax.TokenNewline ||
		t.Type == hclsyntax.TokenComment && bytes.HasSuffix(t.Bytes, []byte("\n"))
}

// isFiller reports whether a token leaves the tree as deep as it is.
func isFiller(t hclsyntax.TokenType) bool {
	return t == hclsyntax.TokenNewline || t == hclsyntax.TokenComment ||
		t == hclsyntax.TokenStringLit || t == hclsyntax.TokenQuotedLit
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
