package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func filterOf(texts ...string) *Filter {
	return NewFilter(func() (values []Value) {
		for _, text := range texts {
			values = append(values, New(text))
		}
		return values
	})
}

func toJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func TestAKnownSecretIsFoundAsProgramsEchoIt(t *testing.T) {
	shell := func(script string) func(string) string {
		return func(text string) string {
			if _, err := exec.LookPath("bash"); err != nil {
				return text
			}
			cmd := exec.Command("bash", "-c", script, text)
			cmd.Env = []string{"LC_ALL=C", "PATH=/usr/bin:/bin"}
			out, _ := cmd.CombinedOutput()
			return string(out)
		}
	}
	echoes := map[string]func(string) string{
		"as it is":              func(s string) string { return s },
		"by set -x":             shell(`set -x; : "--flag=$0"`),
		"by printf %q":          shell(`printf %q "$0"`),
		"by export -p":          shell(`export X="$0"; export -p`),
		"by Go":                 strconv.Quote,
		"as JSON":               func(s string) string { return toJSON(s) },
		"as JSON in JSON":       func(s string) string { return toJSON(toJSON(s)) },
		"in a query":            url.QueryEscape,
		"in a path":             url.PathEscape,
		"with its lines marked": func(s string) string { return "│ " + strings.ReplaceAll(s, "\n", "\r\n│ ") },
	}
	for _, text := range []string{`tulip's "b&b" <$5/night> \ crocus`, "tulip bulb\n  crocus's bulb\n", "tulip\té🌱crocus"} {
		filter := filterOf(text)
		for name, echo := range echoes {
			printed := echo(text)
			got := filter.Redact(printed)
			if strings.Contains(got, "tulip") || strings.Contains(got, "crocus") || !filter.Contains(printed) {
				t.Errorf("%s: %q became %q", name, printed, got)
			}
		}
	}
}

func TestAKnownSecretIsFoundInBase64(t *testing.T) {
	text := strings.Repeat("open sesame?>~ ", 9) + "now"
	for name, encoded := range map[string]string{
		"alone":                base64.StdEncoding.EncodeToString([]byte(text)),
		"with a newline":       base64.StdEncoding.EncodeToString([]byte(text + "\n")),
		"after a user's name":  base64.StdEncoding.EncodeToString([]byte("bob:" + text)),
		"after another's name": base64.URLEncoding.EncodeToString([]byte("anna:" + text)),
		"in its second line":   base64.StdEncoding.EncodeToString([]byte(text))[76:152],
	} {
		if got := filterOf(text).Hide(encoded); len(got) > 25 {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAFilterAsksOnceAndOnlyWhenUsed(t *testing.T) {
	var asked atomic.Int32
	filter := NewFilter(func() []Value {
		asked.Add(1)
		return []Value{New("correct horse"), New("apiVersion: v1\nclusters:\n")}
	})
	more := filter.With(New("tulip bulb"))
	if asked.Load() != 0 {
		t.Fatal("it asked before it was used")
	}
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			if !more.Contains("correct horse") || filter.Contains("tulip bulb") || filter.Contains("no clusters: found") {
				t.Error("the filters know the wrong secrets")
			}
		})
	}
	users.Wait()
	if asked.Load() != 1 {
		t.Errorf("it asked %d times", asked.Load())
	}
}

func TestANilFilterGoesByPatterns(t *testing.T) {
	var filter *Filter
	for text, hidden := range map[string]string{
		"dial root:swordfish@tcp(db:3306)/app failed":     "swordfish",
		"Server=db;User Id=sa;Password=two words;Pool=1":  "words",
		"host=db password=abc dbname=app":                 "abc",
		`+ PASSWORD='x7#K q2mP'`:                          "q2mP",
		"password: x7#Kq2mPz9w":                           "Kq2m",
		"postgres://app:p@ssword@db/app":                  "ssword",
		"POST https://hooks.slack.com/services/T1/B2/abc": "B2/abc",
	} {
		got := filter.Redact(text)
		if strings.Contains(got, hidden) || filter.Contains(text) {
			t.Errorf("%q became %q", text, got)
		}
		if again := filter.Redact(got); again != got {
			t.Errorf("%q became %q the second time", got, again)
		}
	}
}

func BenchmarkFilter(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			var known []string
			for i := range size {
				known = append(known, fmt.Sprintf("planted/secret+%06d", i))
			}
			for b.Loop() {
				filter := filterOf(known...)
				for i := range size {
					filter.Redact(fmt.Sprintf("planted/output+%06d is https://example.test/app", i))
				}
			}
		})
	}
}
