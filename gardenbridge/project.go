package gardenbridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/gardenbridge/internal/document"
	"github.com/unwilt/unwilt/gardenbridge/internal/template"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Options say what Load reads.
type Options struct {
	// Paths.Project is the project's folder.
	Paths report.Paths
	// ConfigFiles are the absolute paths of all files under the project for which IsConfigFile holds.
	ConfigFiles []string
	// Getenv gives local.env, in which an empty variable counts as unset. The default is os.Getenv.
	Getenv func(string) string
	Flags  Flags
}

// Flags are those of one Garden's command line.
type Flags struct {
	// Environment is its --env, which may start with a namespace, and Overrides are the values of its --var flags.
	Environment string
	Overrides   []string
}

// Project is a Garden project's configuration. It is immutable and safe for concurrent use.
//
// Its methods take an environment as --env does, "NAME" or "NAMESPACE.NAME", or "" for the default one.
// They return nothing for an environment that the project does not have.
type Project struct {
	// File is the absolute path of the project config; "" if there is none or it is unreadable.
	File         string
	Environments []string
	// DefaultEnvironment is the one that Garden chooses without --env, without any namespace.
	DefaultEnvironment string
	Findings           []report.Finding
	// Inputs are the absolute paths, existing or not, whose change means that Load must run again.
	Inputs []string

	paths            report.Paths
	getenv           func(string) string
	config           *document.Node
	overrides        *document.Node
	dialect          template.Dialect
	defaultNamespace string // chosen along with DefaultEnvironment
	// chosenNamespace is the one that Garden's --env gives to chosenEnvironment.
	chosenNamespace, chosenEnvironment string

	actions        []action
	usedOutputs    map[string][]string // by action; the provider's are under ""
	usesAllOutputs map[string]bool     // likewise
	varfiles       map[string]varfile
	environments   map[string]*environment
	loaded         bool // from now on, no varfile is read
}

var (
	errNoProject     = errors.New("the project's config could not be read")
	errNoEnvironment = errors.New("GARDEN_ENVIRONMENT, `garden set default-env` or defaultEnvironment " +
		"names one that the project does not have")
)

// Load reads a project. It never fails: a bad file becomes a finding, and the others still count. Files that
// Garden would not scan are left out. As in Garden, the actions of a nested project count as this one's, and its
// project document does not count at all.
func Load(options Options) *Project {
	p := &Project{
		paths:          options.Paths,
		getenv:         options.Getenv,
		config:         document.Unknown(errNoProject),
		overrides:      document.ParseOverrides(options.Flags.Overrides),
		usedOutputs:    map[string][]string{},
		usesAllOutputs: map[string]bool{},
		varfiles:       map[string]varfile{},
		environments:   map[string]*environment{},
	}
	if p.getenv == nil {
		p.getenv = os.Getenv
	}
	paths := slices.Compact(slices.Sorted(slices.Values(options.ConfigFiles)))
	for _, file := range p.scan(paths) {
		p.addActions(file)
	}
	p.listEnvironments()
	p.chooseEnvironment()
	p.chosenNamespace, p.chosenEnvironment = splitEnvironment(options.Flags.Environment)
	for _, name := range append(slices.Clone(p.Environments), p.DefaultEnvironment) {
		if p.environments[name] == nil {
			p.environments[name] = p.environment(name)
		}
	}
	p.loaded = true
	for _, e := range p.environments {
		if e != nil {
			e.nameUsedOutputs()
		}
	}
	p.Findings = report.Sort(append(p.Findings, p.missingProvider()...))
	slices.Sort(p.Inputs)
	p.Inputs = slices.Compact(p.Inputs)
	return p
}

// adopt takes the project document from the files in the project's own folder.
func (p *Project) adopt(files []configFile) {
	for _, file := range files {
		for _, d := range file.documents {
			switch {
			case !isProject(d):
			case p.File != "":
				err := fmt.Errorf("line %d: the project is already declared in %s", d.Line(), p.paths.Show(p.File))
				p.unreadable(file.path, err)
			default:
				p.File, p.config = file.path, d
				if d.Field("name").IsNull() {
					p.unreadable(file.path, fmt.Errorf("line %d: a project must have a `name`", d.Line()))
				}
			}
		}
	}
	for _, file := range files {
		if p.File == "" && file.marksProject && file.err == nil {
			p.unreadable(file.path, errors.New("it is empty, and no other file declares the project"))
		}
	}
	if slices.Contains([]string{"", "garden.io/v0", "garden.io/v1"}, p.config.Field("apiVersion").Written()) {
		p.dialect = template.Legacy
	}
}

func (p *Project) listEnvironments() {
	for _, key := range []string{"environments", "providers"} {
		list := p.config.Field(key)
		if p.File != "" && !list.IsNull() && len(list.Items()) == 0 && !mayBecomeList(list) {
			p.unreadable(p.File, fmt.Errorf("line %d: `%s` must be a list", list.Line(), key))
		}
	}
	for _, item := range p.config.Field("environments").Items() {
		if name := item.Field("name").Written(); name == "" {
			p.unreadable(p.File, fmt.Errorf("line %d: an environment must have a `name`", item.Line()))
		} else if !slices.Contains(p.Environments, name) {
			p.Environments = append(p.Environments, name)
		}
	}
}

// mayBecomeList reports whether n is an empty list, a template or an operator such as $if.
func mayBecomeList(n *document.Node) bool {
	if n.IsMapping() {
		return slices.ContainsFunc(n.Keys(), func(key string) bool { return strings.HasPrefix(key, "$") })
	}
	return n.Written() == "" || template.IsTemplate(n.Written())
}

func (p *Project) chooseEnvironment() {
	choice, setting := p.getenv("GARDEN_ENVIRONMENT"), p.config.Field("defaultEnvironment")
	if p.File != "" {
		choice = cmp.Or(choice, p.localDefault())
	}
	var err error
	if p.File != "" && choice == "" {
		choice, err = p.scope(nil, p.lookup).Text(setting)
	}
	p.defaultNamespace, p.DefaultEnvironment = splitEnvironment(choice)
	if len(p.Environments) == 0 {
		return
	}
	if choice == "" {
		p.DefaultEnvironment = p.Environments[0]
	} else if !slices.Contains(p.Environments, p.DefaultEnvironment) {
		err = errNoEnvironment
	}
	if err != nil {
		finding := p.unresolved(p.File, setting, "the default environment", err, "Name the environment with --env.")
		p.Findings = append(p.Findings, finding)
	}
}

// localDefault returns what `garden set default-env` stored.
func (p *Project) localDefault() string {
	path := filepath.Join(p.paths.Project, gardenDir, "local-config.json")
	p.Inputs = append(p.Inputs, path)
	var local struct{ DefaultEnv string }
	if err := readSettings(path, &local); err != nil {
		p.unreadable(path, err)
	}
	return local.DefaultEnv
}

// readSettings reads one of Garden's own JSON files. A missing or empty file holds no settings.
func readSettings[T any](path string, settings *T) error {
	text, err := textfile.ReadText(path, maxConfigSize)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(text) == 0:
		return nil
	case err == nil && json.Unmarshal(text, settings) != nil:
		return errors.New("it is not the JSON that Garden writes")
	}
	return err
}

// DecidesProviders reports whether one of Inputs is the project's own config or a varfile.
func (p *Project) DecidesProviders(path string) bool {
	_, isVarfile := p.varfiles[path]
	return isVarfile || path == p.File
}

// MayHideProviders reports whether an environment may have providers that cannot be worked out.
func (p *Project) MayHideProviders(env string) bool {
	e := p.environment(env)
	return e == nil || e.hidden != nil
}

// TakesPreInit reports whether the project is for a Garden whose providers may have a preInit. One that takes an
// apiVersion before garden.io/v2 refuses that key.
func (p *Project) TakesPreInit() bool { return p.dialect != template.Legacy }

func splitEnvironment(choice string) (namespace, name string) {
	if namespace, name, found := strings.Cut(choice, "."); found {
		return namespace, name
	}
	return "", choice
}

var lineInCause = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\bline (\d+): `) })

func (p *Project) unreadable(path string, err error) {
	cause, line := err.Error(), 0
	if match := lineInCause().FindStringSubmatch(cause); match != nil {
		line, _ = strconv.Atoi(match[1])
		cause = strings.Replace(cause, match[0], "", 1)
	}
	p.Findings = append(p.Findings, report.Finding{
		Code:     report.ProjectUnreadable,
		Severity: report.Error,
		Where:    report.At(p.paths.Show(path), line),
		Message:  fmt.Sprintf("This Garden file cannot be used: %s.", cause),
		Fix:      "Correct the file.",
	})
}

func (p *Project) unresolved(
	file string, setting *document.Node, subject string, cause error, fix string,
) report.Finding {
	return report.Finding{
		Code:     report.ProjectUnresolved,
		Severity: report.Info,
		Where:    p.where(file, setting),
		Subject:  subject,
		Message:  fmt.Sprintf("Could not work out %s: %s.", subject, cause),
		Fix:      fix,
	}
}

func (p *Project) where(file string, n *document.Node) string {
	return report.At(p.paths.Show(file), n.Line())
}
