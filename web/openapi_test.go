package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

type openAPIDocument struct {
	Paths map[string]map[string]struct {
		Responses map[string]struct {
			Ref string `json:"$ref"`
		}
	}
}

func readOpenAPI(t *testing.T) (doc openAPIDocument, asJSON []byte) {
	asJSON, err := yaml.YAMLToJSONStrict([]byte(serve(t, &standIn{}, nil).get("/api/v1/openapi.yaml")))
	must(t, err)
	must(t, json.Unmarshal(asJSON, &doc))
	return doc, asJSON
}

func TestOpenAPIListsExactlyTheRoutes(t *testing.T) {
	doc, _ := readOpenAPI(t)
	listed := []string{"GET /", "GET /static/{name}", "GET /signin", "POST /signin", "POST /", "POST /signout"} // The pages, which are no API.
	for path, operations := range doc.Paths {
		for method := range maps.Keys(operations) {
			listed = append(listed, strings.ToUpper(method)+" "+path)
		}
	}
	if slices.Sort(listed); !slices.Equal(listed, allRoutes(t)) {
		t.Errorf("listed %q\nserved %q", listed, allRoutes(t))
	}
}

func TestAnswersFitTheirSchemas(t *testing.T) {
	doc, asJSON := readOpenAPI(t)
	// The published schemas allow new fields. Here they must not, or one could go undocumented.
	closed := bytes.ReplaceAll(asJSON, []byte(`"type":"object"`), []byte(`"type":"object","additionalProperties":false`))
	tree, err := jsonschema.UnmarshalJSON(bytes.NewReader(closed))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	must(t, compiler.AddResource("urn:api", tree))

	for _, c := range []*scene{{}, failingScene(), filledScene("text")} {
		s, _, _ := c.serve(t)
		for _, line := range allRoutes(t) {
			method, path, _ := strings.Cut(line, " ")
			method = strings.ToLower(method)
			responses := doc.Paths[path][method].Responses
			if responses == nil || path == "/api/v1/stream" {
				continue
			}
			answer := s.send(strings.Replace(line, "{id}", "1", 1)+"?limit=23", "")
			status := fmt.Sprint(answer.status)
			if answer.status >= http.StatusBadRequest {
				status = "default"
			}
			response, ok := responses[status]
			if !ok {
				t.Errorf("%s: %s is not listed", line, status)
			}
			if answer.header.Get("Content-Type") != "application/json" {
				continue
			}
			if response.Ref == "" {
				response.Ref = fmt.Sprintf("#/paths/%s/%s/responses/%s", strings.ReplaceAll(path, "/", "~1"), method, status)
			}
			schema, err := compiler.Compile("urn:api" + response.Ref + "/content/application~1json/schema")
			must(t, err)
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(answer.body))
			must(t, err)
			if err := schema.Validate(value); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}
