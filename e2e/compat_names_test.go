package e2e

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

// The list was made by running compatNames on release fe5c94a. No line may ever leave it.
func TestCompatEveryNameOfTheReleaseIsStillOffered(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	offered := compatNames(t, s)
	for line := range strings.Lines(s.Read(compatData("names.txt"))) {
		if name := strings.TrimSpace(line); !slices.Contains(offered, name) {
			t.Errorf("this is gone: %s", name)
		}
	}
}

// compatNames lists what scripts and settings may rely on.
func compatNames(t *testing.T, s *rig.Sandbox) []string {
	var schema compatSchema
	if err := json.Unmarshal([]byte(s.Unwilt("schema").OK().Stdout), &schema); err != nil {
		t.Fatal(err)
	}
	names := slices.Concat(compatCommands(s), schema.keys(schema, "key "), compatRoutes(t, s))
	for _, printed := range []reflect.Type{
		reflect.TypeFor[report.Report](), reflect.TypeFor[report.Event](), reflect.TypeFor[report.Explanation](),
	} {
		names = append(names, compatFields("field "+printed.Name(), printed)...)
	}
	for _, kind := range report.EventTypes {
		names = append(names, "event "+string(kind))
	}
	for _, row := range report.Catalogue {
		names = append(names, "finding "+string(row.Code))
	}
	return names
}

var (
	compatCommandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]+) {2,}[A-Z]`)
	compatFlagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)`)
)

func compatCommands(s *rig.Sandbox) []string {
	commands := [][]string{nil}
	for _, match := range compatCommandLine.FindAllStringSubmatch(s.Unwilt("--help").OK().Stdout, -1) {
		commands = append(commands, match[1:])
	}
	var names []string
	for _, command := range commands {
		name := strings.Join(append([]string{"command unwilt"}, command...), " ")
		names = append(names, name)
		for _, match := range compatFlagLine.FindAllStringSubmatch(s.Unwilt(append(command, "--help")...).OK().Stdout, -1) {
			names = append(names, name+" "+match[2])
			if match[1] != "" {
				names = append(names, name+" "+match[2]+" "+match[1])
			}
		}
	}
	return names
}

type compatSchema struct {
	Ref        string                  `json:"$ref"`
	Defs       map[string]compatSchema `json:"$defs"`
	Properties map[string]compatSchema
	Items      *compatSchema
}

func (c compatSchema) keys(root compatSchema, prefix string) []string {
	var names []string
	if c.Ref != "" {
		names = root.Defs[strings.TrimPrefix(c.Ref, "#/$defs/")].keys(root, prefix)
	}
	if c.Items != nil {
		names = append(names, c.Items.keys(root, prefix)...)
	}
	for key, value := range c.Properties {
		names = slices.Concat(names, []string{prefix + key}, value.keys(root, prefix+key+"."))
	}
	return names
}

// compatRoutes goes by the service's OpenAPI document, which a test in web holds to the router.
func compatRoutes(t *testing.T, s *rig.Sandbox) []string {
	_, text := s.Watch().Get("/api/v1/openapi.yaml")
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	var names []string
	for path, methods := range document.Paths {
		for method := range methods {
			names = append(names, "route "+strings.ToUpper(method)+" "+path)
		}
	}
	return names
}

// compatFields lists JSON fields with their kinds, and says which are always there.
func compatFields(prefix string, of reflect.Type) []string {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct {
		return nil
	}
	var names []string
	for _, field := range reflect.VisibleFields(of) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		path := prefix + "." + name
		names = slices.Concat(names, []string{path + " " + field.Type.Kind().String()}, compatFields(path, field.Type))
		if options == "" {
			names = append(names, path+" always")
		}
	}
	return names
}
