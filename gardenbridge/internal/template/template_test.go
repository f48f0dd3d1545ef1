package template

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

var errUnknown = errors.New("is unknown")

func lookup(path []string) (any, error) {
	if path[0] == "secrets" {
		return nil, errUnknown
	}
	value, found := map[string]any{
		"var.text": "infra", "var.empty": "", "var.zero": 0.0, "var.no": false, "var.null": nil, "var.word": "false",
		"var.list": []any{}, "var.with-dash": "dash", "var.key": "text", "var.zones.0": "a", "var.größe": 2.0, "trueish": "name",
	}[strings.Join(path, ".")]
	if !found {
		return nil, ErrAbsent
	}
	return value, nil
}

var results = map[string]any{
	"plain $ text {}":                       "plain $ text {}",
	"${var.text}":                           "infra",
	"${ var.text }/x":                       "infra/x",
	"${var.no}":                             false,
	"${var.no}-${var.null}-${1.50}-${1e21}": "false-null-1.5-1e+21",
	"${var.with-dash}${var.größe}":          "dash2",
	`${var["text"]}${var[var.key]}`:         "infrainfra",
	"${var.zones[0]}${var.zones.0}":         "aa",
	"${trueish}":                            "name",
	"$${var.text} ${var.text}":              "${var.text} infra",
	"a$${not valid}b":                       "a${not valid}b",
	`${'it\'s }' + "\u00e9\n\q"}`:           "it's }é\nq",
	`${"in ${var.text}"}`:                   "in infra",
	"${var.text}?":                          "infra?",

	"${var.absent || var.empty || var.zero || var.no || var.null || 'last'}": "last",
	"${var.word || 'x'}":                      "false",
	"${var.list ? 'y' : 'n'}":                 "y",
	"${var.text || secrets.x}":                "infra",
	"${var.absent || 'infra/' + var.text}":    "infra/infra",
	"${'a' + var.absent || 'b'}":              "b",
	"${var.absent == 'a' || 'b'}":             "b",
	"${var.absent && secrets.x}":              false,
	"${var.text && var.absent}":               false,
	"${var.empty && 'x'}":                     "",
	"${var.text && 'x'}":                      "x",
	"${true || false && false}":               true,
	"${(true || false) && false}":             false,
	"${1 + 2 == 3}":                           true,
	"${'v' + 1}":                              "v1",
	"${1 == '1'}":                             false,
	"${var.list != null}":                     true,
	"${!var.absent}${!!var.text}":             "truetrue",
	"${var.absent ? secrets.x : 'n'}":         "n",
	"${var.no ? 1 : var.text != 'x' ? 2 : 3}": 2.0,
	"${var.text || lower('X')}":               "infra",

	"${var.text contains ('n' + 'f')}":   true,
	"${(var.absent || '') contains 'a'}": false,
}

func TestEvaluate(t *testing.T) {
	for text, want := range results {
		if got, err := Evaluate(text, Current, lookup); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s = %#v, %v; want %#v", text, got, err, want)
		}
	}
}

var failures = map[string]error{
	"${var.absent}":                  ErrAbsent,
	"${var.absent == 'a'}":           ErrAbsent,
	"${var.absent}?":                 ErrAbsent,
	"${secrets.x || 'a'}":            errUnknown,
	"${secrets.x ? 'a' : 'a'}":       errUnknown,
	"${true && secrets.x}":           errUnknown,
	"${!secrets.x}":                  errUnknown,
	"${lower(var.text) || 'a'}":      errUnsupported,
	"${var.list contains 'a'}":       errUnsupported,
	"${2 * 3 > 1}":                   errUnsupported,
	"${typeof var.text}":             errUnsupported,
	"${if var.no}a${else}b${endif}":  errUnsupported,
	"${[1, 2]}":                      errUnsupported,
	"${1 + 'a'}":                     errOperands,
	"x${var.list}":                   errOperands,
	"${var.list == var.list}":        errOperands,
	"${var[true]}":                   errOperands,
	"${var.text":                     errSyntax,
	"${}":                            errSyntax,
	"${'open}":                       errSyntax,
	"${var.text ? 1}":                errSyntax,
	"${var.text ||\n'a'}":            errSyntax,
	"${" + strings.Repeat("(", 1000): errComplex,

	"${" + strings.Repeat("!", 20_000) + "true}": errComplex,
	"${1" + strings.Repeat(" + 1", 20_000) + "}": errComplex,
}

func TestWhatCannotBeKnownIsAnError(t *testing.T) {
	for text, want := range failures {
		if got, err := Evaluate(text, Current, lookup); !errors.Is(err, want) {
			t.Errorf("%.40s = %#v, %v; want %v", text, got, err, want)
		}
	}
}

func TestTheLegacyDialectHasOptionalValues(t *testing.T) {
	if got, err := Evaluate("a${var.absent}?-${var.text}?", Legacy, lookup); got != "a-infra" {
		t.Errorf("got %v, %v", got, err)
	}
	for text, want := range map[string]error{"${var.absent}?": ErrOmitted, "${secrets.x}?": errUnknown} {
		if _, err := Evaluate(text, Legacy, lookup); !errors.Is(err, want) {
			t.Errorf("%s: error = %v, want %v", text, err, want)
		}
	}
}

func TestAnErrorLeavesOutComputedKeys(t *testing.T) {
	if _, err := Evaluate("${var.zones[var.text]}", Current, lookup); err == nil || err.Error() != "var.zones is not set" {
		t.Errorf("error = %v", err)
	}
}

func TestReferences(t *testing.T) {
	got := References(`$${a.b} ${if c.d}${f(e["x"].y, [g]) || "${h[i].j}"}${endif} ${k.l`)
	want := [][]string{{"c", "d"}, {"e", "x", "y"}, {"g"}, {"i"}, {"h"}, {"k", "l"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzEvaluate(f *testing.F) {
	for text := range results {
		f.Add(text)
	}
	for text := range failures {
		f.Add(text[:min(len(text), 200)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		mentioned := map[string]bool{}
		for _, path := range References(text) {
			mentioned[path[0]] = true
		}
		value, err := Evaluate(text, Current, func(path []string) (any, error) {
			if !mentioned[path[0]] {
				t.Errorf("References missed %v", path)
			}
			return lookup(path)
		})
		if !IsTemplate(text) && len(text) > 0 && (err != nil || value != text) {
			t.Errorf("plain text became %v, %v", value, err)
		}
		_, _ = Evaluate(text, Legacy, lookup)
	})
}
