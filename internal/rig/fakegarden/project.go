package fakegarden

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"go.yaml.in/yaml/v3"
)

type object = map[string]any

var configName = regexp.MustCompile(`(^|\.)garden\.ya?ml$`)

// document is one YAML document of a config file: a project or an action.
type document struct {
	Kind, Name string
	Variables  object

	DefaultEnvironment string `yaml:"defaultEnvironment"`
	Varfile            string
	Environments       []environmentConfig
	Providers          []object

	Type string
	Spec object
}

type environmentConfig struct {
	Name             string
	DefaultNamespace string `yaml:"defaultNamespace"`
	Variables        object
	Varfile          string
}

// Environment is a project's config, as one of its environments sees it.
type Environment struct {
	Name, Namespace string
	// Root is the project's folder, without symlinks.
	Root string

	project document
	// documents are those of the config files in Root itself.
	documents []document
	scope     scope
}

// Choice is what Garden's command line says.
type Choice struct {
	// Environment is what --env takes: "", NAME or NAMESPACE.NAME.
	Environment string
	// Variables are what --var takes: NAME=VALUE.
	Variables []string
}

// Load reads the project that dir is in. Templates take local.env from environ.
func Load(dir string, flags Choice, environ []string) (*Environment, error) {
	e, err := findProject(dir)
	if err != nil {
		return nil, err
	}
	if len(e.project.Environments) == 0 {
		return nil, errors.New("the project has no environments")
	}
	choice := cmp.Or(flags.Environment, e.project.DefaultEnvironment, e.project.Environments[0].Name)
	namespace, name, hasNamespace := strings.Cut(choice, ".")
	if !hasNamespace {
		namespace, name = "", choice
	}
	index := slices.IndexFunc(e.project.Environments, func(c environmentConfig) bool { return c.Name == name })
	if index < 0 {
		return nil, fmt.Errorf("the project has no environment %s", name)
	}
	config := e.project.Environments[index]
	variables, err := e.variables(config)
	if err != nil {
		return nil, err
	}
	variables = merge(variables, byName(flags.Variables))
	e.scope = scope{
		"var": variables, "variables": variables,
		"project": object{"name": e.project.Name},
		"local":   object{"env": byName(environ), "projectPath": e.Root},
	}
	e.Name = name
	if err := e.scope.resolveInto(&e.Namespace, cmp.Or(namespace, config.DefaultNamespace, "default")); err != nil {
		return nil, err
	}
	e.scope["environment"] = object{"name": e.Name, "namespace": e.Namespace, "fullName": e.Namespace + "." + e.Name}
	return e, nil
}

func findProject(start string) (*Environment, error) {
	dir, err := filepath.EvalSymlinks(start)
	if err != nil {
		return nil, err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		documents, err := readDocuments(dir)
		if err != nil {
			return nil, err
		}
		index := slices.IndexFunc(documents, func(d document) bool { return d.Kind == "Project" })
		if index >= 0 {
			return &Environment{Root: dir, project: documents[index], documents: documents}, nil
		}
	}
	return nil, fmt.Errorf("%s is not in a Garden project", start)
}

func readDocuments(dir string) ([]document, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var documents []document
	for _, entry := range entries {
		if !configName.MatchString(entry.Name()) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
			var next document
			err := stream.Decode(&next)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", entry.Name(), err)
			}
			documents = append(documents, next)
		}
	}
	return documents, nil
}

// variables merges the project's variables and the environment's, each under its varfile.
func (e *Environment) variables(config environmentConfig) (object, error) {
	projectFile, err := e.readVarfile(e.project.Varfile, "garden.env")
	if err != nil {
		return nil, err
	}
	environmentFile, err := e.readVarfile(config.Varfile, "garden."+config.Name+".env")
	if err != nil {
		return nil, err
	}
	return merge(merge(merge(e.project.Variables, projectFile), config.Variables), environmentFile), nil
}

func (e *Environment) readVarfile(name, defaultName string) (object, error) {
	data, err := os.ReadFile(filepath.Join(e.Root, cmp.Or(name, defaultName)))
	if errors.Is(err, fs.ErrNotExist) && name == "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	variables := object{}
	if slices.Contains([]string{".yml", ".yaml", ".json"}, filepath.Ext(name)) {
		return variables, yaml.Unmarshal(data, &variables)
	}
	pairs, err := godotenv.UnmarshalBytes(data)
	for key, value := range pairs {
		variables[key] = value
	}
	return variables, err
}

// merge lays patch over base, at every level. A null removes what base has, and else stays.
func merge(base, patch object) object {
	merged := object{}
	maps.Copy(merged, base)
	for key, value := range patch {
		below, belowIsObject := base[key].(object)
		above, aboveIsObject := value.(object)
		switch {
		case belowIsObject && aboveIsObject:
			merged[key] = merge(below, above)
		case value == nil && base[key] != nil:
			delete(merged, key)
		default:
			merged[key] = value
		}
	}
	return merged
}

func byName(environ []string) object {
	variables := object{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return variables
}
