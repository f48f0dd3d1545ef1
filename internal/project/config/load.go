package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const (
	maxSize               = 1 * textfile.MiB
	defaultPullInterval   = time.Minute
	defaultCommandTimeout = 2 * time.Minute
)

// Error is a fault in the file. It never quotes a value, which may be a secret pasted by mistake.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return report.At(FileName, e.Line) + ": " + e.Cause }

// Read returns the file at path with its text. An error is fs.ErrNotExist, or else an *Error.
func Read(path string) (Config, []byte, error) {
	text, err := textfile.ReadText(path, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, nil, fs.ErrNotExist
	}
	if err != nil {
		return Config{}, nil, &Error{Cause: err.Error()}
	}
	c, err := parse(text)
	return c, text, err
}

func parse(text []byte) (Config, error) {
	documents, err := textfile.YAMLDocuments(text)
	if err != nil {
		return Config{}, &Error{Line: lineOf(err.Error()), Cause: err.Error()}
	}
	if len(documents) == 0 {
		return Config{}, nil
	}
	for _, extra := range documents[1:] {
		if extra.Tag != "!!null" {
			return Config{}, &Error{extra.Line, "a second YAML document starts here; the file must have only one"}
		}
	}
	var c Config
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&c); err != nil {
		return Config{}, decodeError(err)
	}
	if fault := c.validate(); fault != nil {
		return Config{}, &Error{fault.line(documents[0]), fault.key + ": " + fault.cause}
	}
	return c, nil
}

// decodeError rewords the YAML library's first complaint, which names Go types and quotes values.
func decodeError(err error) error {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return &Error{lineOf(err.Error()), "a value cannot be read"}
	}
	first := typeErr.Errors[0]
	line := lineOf(first)
	if m := regexp.MustCompile(`field (.*) not found in type`).FindStringSubmatch(first); m != nil {
		return &Error{line, fmt.Sprintf("unknown key %q on line %d", m[1], line)}
	}
	if strings.Contains(first, "already") {
		return &Error{line, fmt.Sprintf("the key on line %d is given twice", line)}
	}
	want := "a mapping of keys"
	switch into := first[strings.LastIndexByte(first, ' ')+1:]; {
	case strings.HasPrefix(into, "[]"):
		want = "a list, such as [a, b]"
	case into == "time.Duration":
		want = "a duration, such as 30s or 5m"
	case into == "config.PluginPolicy":
		want = "check or never"
	case into == "bool":
		want = "true or false"
	case into == "string" || into == "config.Flow" || into == "config.RenderedFiles" || into == "report.Code":
		want = "text"
	}
	return &Error{line, fmt.Sprintf("the value on line %d must be %s", line, want)}
}

func lineOf(message string) int {
	m := regexp.MustCompile(`line (\d+)`).FindStringSubmatch(message)
	if m == nil {
		return 0
	}
	line, _ := strconv.Atoi(m[1])
	return line
}

// Pulls returns the time between two reads of a remote state.
func (c Config) Pulls() time.Duration {
	if c.PullInterval == 0 {
		return defaultPullInterval
	}
	return c.PullInterval
}

// Timeout returns the time that a command may take.
func (c Config) Timeout() time.Duration {
	if c.CommandTimeout == 0 {
		return defaultCommandTimeout
	}
	return c.CommandTimeout
}

// Silences reports whether an ignore rule covers f.
func (c Config) Silences(f report.Finding) bool {
	for _, rule := range c.Ignore {
		path := strings.TrimSuffix(strings.TrimPrefix(rule.Path, "./"), "/")
		if rule.Code == f.Code && (path == "" || path == "." ||
			doublestar.MatchUnvalidated(path, f.File()) || doublestar.MatchUnvalidated(path+"/**", f.File())) {
			return true
		}
	}
	return false
}

// Grant returns the flow to use.
func (o OAuth2) Grant() Flow {
	switch {
	case o.Flow != "":
		return o.Flow
	case o.ClientSecretEnv != "":
		return ClientCredentialsFlow
	default:
		return DeviceFlow
	}
}
