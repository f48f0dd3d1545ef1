package template

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

type operator string

// Besides these, a binary operator stands for itself.
const (
	literal     operator = "literal"
	reference   operator = "reference" // the operands are the keys
	join        operator = "join"      // text and ${...} in a row
	optional    operator = "optional"  // ${...}?
	not         operator = "!"
	choice      operator = "?"
	unsupported operator = "unsupported"
)

type expr struct {
	op       operator
	value    any
	operands []*expr
}

// levels lists the binary operators, loosest first.
var levels = [][]string{{"||"}, {"&&"}, {"==", "!="}, {"<=", ">=", "<", ">"}, {"+", "-"}, {"*", "/", "%"}, {"contains"}}

var (
	errSyntax  = errors.New("it is not a valid template")
	errComplex = fmt.Errorf("it passes the limit of %d levels or %d terms in one template", maxDepth, maxTerms)
)

// parser reads all of Garden's grammar, so that references are found also in what cannot be evaluated.
// It keeps its first error, after which the input is empty.
type parser struct {
	rest         string
	dialect      Dialect
	err          error
	depth, terms int
	references   []*expr
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.rest = ""
}

func (p *parser) node(op operator, value any, operands ...*expr) *expr {
	p.terms++
	if p.terms > maxTerms {
		p.fail(errComplex)
	}
	return &expr{op, value, operands}
}

func (p *parser) eat(token string) bool {
	var found bool
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *parser) space() { p.rest = strings.TrimLeftFunc(p.rest, isSpace) }

func (p *parser) next(token string) bool {
	p.space()
	return p.eat(token)
}

func (p *parser) expect(token string) {
	if !p.next(token) {
		p.fail(errSyntax)
	}
}

// isSpace leaves out line breaks, as Garden does.
func isSpace(r rune) bool {
	return strings.ContainsRune("\t\v\f\uFEFF", r) || unicode.Is(unicode.Zs, r)
}

func (p *parser) template() *expr {
	var parts []*expr
	for p.rest != "" {
		start := strings.Index(p.rest, "${")
		switch {
		case start < 0:
			parts, p.rest = append(parts, p.node(literal, p.rest)), ""
		case start > 0 && p.rest[start-1] == '$':
			escaped, rest, closed := strings.Cut(p.rest[start:], "}")
			text := p.rest[:start-1] + escaped + "}"
			p.rest = rest
			if !closed {
				p.fail(errSyntax)
			}
			parts = append(parts, p.node(literal, text))
		case start > 0:
			text := p.rest[:start]
			p.rest = p.rest[start:]
			parts = append(parts, p.node(literal, text))
		default:
			parts = append(parts, p.placeholder())
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return p.node(join, nil, parts...)
}

func (p *parser) placeholder() *expr {
	p.eat("${")
	p.space()
	block := p.keyword("if")
	e := p.node(unsupported, nil)
	if !p.keyword("else") && !p.keyword("endif") {
		if inner := p.expression(); !block {
			e = inner
		}
	}
	p.expect("}")
	if p.dialect == Legacy && p.eat("?") {
		return p.node(optional, nil, e)
	}
	return e
}

func (p *parser) expression() *expr {
	defer func() { p.depth-- }()
	p.depth++
	if p.depth > maxDepth {
		p.fail(errComplex)
	}
	e := p.binary(0)
	if !p.next("?") {
		return e
	}
	then := p.expression()
	p.expect(":")
	return p.node(choice, nil, e, then, p.expression())
}

func (p *parser) binary(level int) *expr {
	if level == len(levels) {
		return p.unary()
	}
	e := p.binary(level + 1)
	for {
		p.space()
		i := slices.IndexFunc(levels[level], p.eat)
		if i < 0 {
			return e
		}
		e = p.node(operator(levels[level][i]), nil, e, p.binary(level+1))
	}
}

func (p *parser) unary() *expr {
	switch {
	case p.next("!"):
		e := p.node(not, nil) // counted first, which bounds the recursion
		e.operands = []*expr{p.unary()}
		return e
	case p.keyword("typeof"):
		e := p.node(unsupported, nil)
		p.unary()
		return e
	default:
		return p.operand()
	}
}

func (p *parser) operand() *expr {
	switch {
	case p.keyword("null"):
		return p.node(literal, nil)
	case p.keyword("true"):
		return p.node(literal, true)
	case p.keyword("false"):
		return p.node(literal, false)
	case p.eat("("):
		defer p.expect(")")
		return p.expression()
	case p.eat("["):
		return p.list("]")
	case p.eat(`"`):
		return p.quoted('"')
	case p.eat("'"):
		return p.quoted('\'')
	case p.rest != "" && (p.rest[0] == '.' || isDigit(rune(p.rest[0]))):
		return p.number()
	default:
		return p.reference()
	}
}

func (p *parser) number() *expr {
	number, err := strconv.ParseFloat(p.span(func(r rune) bool { return r == '.' || r == 'e' || isDigit(r) }), 64)
	if err != nil {
		p.fail(errSyntax)
	}
	return p.node(literal, number)
}

func (p *parser) list(end string) *expr {
	for !p.next(end) && p.err == nil {
		if !p.eat(",") {
			p.expression()
		}
	}
	return p.node(unsupported, nil)
}

func (p *parser) reference() *expr {
	e := p.node(reference, nil, p.name())
	for {
		switch {
		case p.eat("."):
			e.operands = append(e.operands, p.name())
		case p.eat("["):
			e.operands = append(e.operands, p.expression())
			p.expect("]")
		case len(e.operands) == 1 && p.next("("):
			return p.list(")")
		default:
			p.references = append(p.references, e)
			return e
		}
	}
}

func (p *parser) name() *expr {
	name := p.span(inName)
	if name == "" {
		p.fail(errSyntax)
	}
	return p.node(literal, name)
}

func (p *parser) keyword(word string) bool {
	rest, found := strings.CutPrefix(p.rest, word)
	if !found || strings.IndexFunc(rest[:min(len(rest), 4)], inName) == 0 {
		return false
	}
	p.rest = rest
	return true
}

func (p *parser) span(in func(rune) bool) string {
	rest := strings.TrimLeftFunc(p.rest, in)
	text := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return text
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func inName(r rune) bool {
	return r == '$' || r == '-' || unicode.In(r, unicode.L, unicode.Nd, unicode.Nl, unicode.Mn, unicode.Mc, unicode.Pc)
}

// quoted reads a string literal, whose content is a template again.
func (p *parser) quoted(quote rune) *expr {
	var text strings.Builder
	for p.err == nil {
		text.WriteString(p.span(func(r rune) bool { return r != quote && r != '\\' && r != '\n' && r != '\r' }))
		if p.eat(string(quote)) {
			break
		}
		if !strings.HasPrefix(p.rest, `\`) || len(p.rest) < 2 {
			p.fail(errSyntax)
		} else if c := p.rest[1]; !strings.ContainsRune("bfnrtvxu0123456789\n\r", rune(c)) {
			text.WriteByte(c)
			p.rest = p.rest[2:]
		} else if r, _, rest, err := strconv.UnquoteChar(p.rest, 0); err == nil && !isDigit(rune(c)) {
			text.WriteRune(r)
			p.rest = rest
		} else {
			p.fail(errSyntax)
		}
	}
	if p.err != nil || !IsTemplate(text.String()) {
		return p.node(literal, text.String())
	}
	outer := p.rest
	p.rest = text.String()
	e := p.template()
	if p.err == nil {
		p.rest = outer
	}
	return e
}
