package gardenbridge

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/gardenbridge/internal/document"
	"github.com/unwilt/unwilt/gardenbridge/internal/template"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

const liveKubeconfigVariable = "UNWILT_KUBECONFIG"

var (
	errOnlyGarden = errors.New("is known only to Garden")
	errVarfile    = errors.New("a varfile could not be read")
	errFilter     = errors.New("the provider's `environments` cannot be evaluated")
)

// environment is the project as one environment sees it.
type environment struct {
	*Project
	name      string // "" if the project names none
	namespace string // "" if unresolved
	variables document.Variables
	// providers are by name, with entries of one name merged.
	providers map[string]*document.Node
	// hidden says why there may be further providers.
	hidden error
	stacks []Stack
}

// environment returns nil for one that the project does not have.
func (p *Project) environment(choice string) *environment {
	choice = cmp.Or(choice, p.DefaultEnvironment)
	if e, known := p.environments[choice]; known {
		return e
	}
	e := &environment{Project: p, providers: map[string]*document.Node{}}
	e.namespace, e.name = splitEnvironment(choice)
	if len(p.Environments) > 0 && !slices.Contains(p.Environments, e.name) {
		return nil
	}
	var settings *document.Node
	for _, item := range slices.Backward(p.config.Field("environments").Items()) {
		if item.Field("name").Written() == e.name {
			settings = item
		}
	}
	e.variables = e.variables.With(p.config.Field("variables"), e.levelVarfile(p.config, "garden.env"), p.overrides)
	if e.name == p.chosenEnvironment {
		e.namespace = cmp.Or(e.namespace, p.chosenNamespace)
	}
	if e.name == p.DefaultEnvironment {
		e.namespace = cmp.Or(e.namespace, p.defaultNamespace)
	}
	if setting := settings.Field("defaultNamespace"); setting == nil {
		e.namespace = cmp.Or(e.namespace, "default")
	} else if e.namespace == "" {
		e.namespace, _ = e.newScope().Text(setting)
	}
	if settings != nil {
		varfile := e.levelVarfile(settings, "garden."+e.name+".env")
		e.variables = e.variables.With(settings.Field("variables"), varfile, p.overrides)
	}
	e.addProviders(p.config.Field("providers"), settings.Field("providers")) // the latter is Garden 0.12's
	e.stacks = e.findStacks()
	if p.loaded {
		e.nameUsedOutputs()
	}
	return e
}

func (e *environment) addProviders(lists ...*document.Node) {
	scope := e.newScope()
	entries := map[string][]*document.Node{}
	for _, list := range lists {
		list = scope.Open(list)
		e.hidden = cmp.Or(e.hidden, list.Err())
		for _, entry := range list.Items() {
			entry = scope.Open(entry)
			if entry == nil {
				continue
			}
			name, nameErr := scope.Text(entry.Field("name"))
			switch only, err := scope.Texts(entry.Field("environments")); {
			case err == nil && only != nil && !slices.Contains(only, e.name):
			case nameErr != nil:
				e.hidden = nameErr
			case err != nil:
				entries[name] = append(entries[name], entry.Doubted(errFilter))
			default:
				entries[name] = append(entries[name], entry)
			}
		}
	}
	for name, versions := range entries {
		e.providers[name] = scope.Open(document.Patched(versions))
	}
}

func (p *Project) scope(variables document.Variables, context template.Lookup) document.Scope {
	return document.NewScope(variables, p.dialect, context)
}

func (e *environment) newScope() document.Scope { return e.scope(e.variables, e.lookup) }

// lookup answers the references that hold in every environment.
func (p *Project) lookup(path []string) (any, error) {
	if len(path) == 3 && path[0] == "local" && path[1] == "env" {
		// The live kubeconfig is made from the file in the fallback branch, so that is the one to find.
		if value := p.getenv(path[2]); value != "" && path[2] != liveKubeconfigVariable {
			return value, nil
		}
		return nil, template.ErrAbsent
	}
	var value string
	switch {
	case len(path) == 2 && path[0] == "local":
		value = p.local(path[1])
	case slices.Equal(path, []string{"project", "name"}):
		value = p.config.Field("name").Written()
	}
	if value == "" {
		return nil, errOnlyGarden
	}
	return value, nil
}

func (e *environment) lookup(path []string) (any, error) {
	switch key := strings.Join(path, "."); {
	case key == "environment.name" && e.name != "":
		return e.name, nil
	case key == "environment.namespace" && e.namespace != "":
		return e.namespace, nil
	case key == "environment.fullName" && e.namespace != "" && e.name != "":
		return e.namespace + "." + e.name, nil
	default:
		return e.Project.lookup(path)
	}
}

// varfile is a file of variables as Load found it.
type varfile struct {
	values  *document.Node
	missing bool
}

// levelVarfile returns the variables in the varfile of the project or of an environment.
func (e *environment) levelVarfile(settings *document.Node, usual string) *document.Node {
	setting := settings.Field("varfile")
	name, err := e.newScope().Text(setting)
	if err != nil {
		return document.Unknown(err)
	}
	name = cmp.Or(name, usual)
	return e.readVarfile(resolve(e.paths.Project, name), name == usual, e.File, setting)
}

// readVarfile returns the variables in the file at path, which setting names in the config file namedIn.
func (e *environment) readVarfile(path string, optional bool, namedIn string, setting *document.Node) *document.Node {
	file, known := e.varfiles[path]
	if !known && e.loaded {
		return document.Unknown(errVarfile)
	}
	if !known {
		text, err := textfile.ReadText(path, maxConfigSize)
		if err == nil {
			file.values, err = document.ParseVarfile(path, text)
		}
		file.missing = errors.Is(err, fs.ErrNotExist)
		if err != nil && !file.missing {
			e.unreadable(path, err)
			file.values = document.Unknown(errVarfile)
		}
		e.varfiles[path] = file
		e.Inputs = append(e.Inputs, path)
		file.values.References(e.noteOutput)
	}
	if !file.missing || optional {
		return file.values
	}
	// People seldom have the varfiles of environments that they do not use.
	if !e.loaded && e.name == e.DefaultEnvironment {
		e.unreadable(namedIn, fmt.Errorf("line %d: the varfile that it names does not exist", setting.Line()))
	}
	return document.Unknown(errVarfile)
}
