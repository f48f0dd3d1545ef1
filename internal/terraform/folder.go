// Package terraform reads Terraform and OpenTofu roots and their state, and runs the few read-only commands
// that unwilt is allowed: plan -lock=false, show, state pull and workspace list. The guard may also run init.
package terraform

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

// Names that Terraform fixes.
const (
	DefaultWorkspace = "default"
	LocalBackend     = "local"
	stateName        = "terraform.tfstate"
	ErroredName      = "errored.tfstate"
	workspacesName   = "terraform.tfstate.d"
	dataName         = ".terraform"
	lockName         = ".terraform.lock.hcl"
)

const maxRecordSize = 16 * textfile.MiB

// Tool is the name of a binary.
type Tool string

// The tools. The empty Tool means that there is no sign of either.
const (
	Terraform Tool = "terraform"
	OpenTofu  Tool = "tofu"
)

// Folder is what `init` and `workspace select` left in a root.
type Folder struct {
	Dir, DataDir string
	Backend      string
	Selected     string
	// Workspaces are those that a local backend has, with "default".
	Workspaces []string
	// Modules are the folders of the local modules that the root calls.
	Modules []string
	Tool    Tool
	// Terragrunt is the path of the terragrunt.hcl that gives the root its inputs, or "".
	Terragrunt string
	// Initialised stands for the backend, modules and providers that `init` has set up.
	Initialised secret.Fingerprint
	// Inputs are the files and folders that all this was read from.
	Inputs []string
	// Broken is a file that could not be read, and Err the cause. The backend is then unknown.
	Broken string
	Err    error

	statePath, workspaceDir string
	// installed has the folder of every module, by its key.
	installed map[string]string
	// settings are those of the backend record, by name.
	settings map[string]secret.Value
}

// Marks returns the names of the entries that make their folder an initialised root.
func Marks(getenv func(string) string) []string {
	return []string{dataName, stateName, workspacesName, filepath.Clean(getenv("TF_DATA_DIR"))}
}

// Inspect reads the root at dir, as Terraform would with this environment.
func Inspect(dir string, getenv func(string) string) *Folder {
	f := &Folder{Dir: dir, Backend: LocalBackend}
	f.DataDir = f.abs(cmp.Or(getenv("TF_DATA_DIR"), dataName))

	// Despite its name this is not state. It may hold passwords, so only these fields are taken.
	var record struct {
		Backend struct {
			Type   string
			Config struct {
				Path         json.RawMessage
				WorkspaceDir string `json:"workspace_dir"`
			}
		}
	}
	path := f.BackendRecord()
	data := f.read(path)
	f.settings = backendSettings(data)
	if len(bytes.TrimSpace(data)) > 0 && json.Unmarshal(data, &record) != nil {
		f.Broken, f.Err = path, errors.New("it is not the backend record that `terraform init` writes")
	}
	f.Backend = cmp.Or(record.Backend.Type, LocalBackend)
	var statePath string
	_ = json.Unmarshal(record.Backend.Config.Path, &statePath) // absent or null: the default
	f.statePath = f.abs(cmp.Or(statePath, stateName))
	f.workspaceDir = f.abs(cmp.Or(record.Backend.Config.WorkspaceDir, workspacesName))

	path = filepath.Join(f.DataDir, "environment")
	selected := strings.TrimSpace(string(f.read(path)))
	if strings.ContainsAny(selected, "/\\\n\x00 ") {
		f.Broken, f.Err, selected = path, errors.New("it does not hold a workspace's name"), ""
	}
	f.Selected = cmp.Or(getenv("TF_WORKSPACE"), selected, DefaultWorkspace)

	if f.Backend == LocalBackend {
		f.Workspaces = []string{DefaultWorkspace}
		f.Inputs = append(f.Inputs, f.workspaceDir)
		entries, _ := os.ReadDir(f.workspaceDir)
		for _, entry := range entries {
			if entry.IsDir() {
				f.Workspaces = append(f.Workspaces, entry.Name())
			}
		}
	}
	lock := string(f.read(filepath.Join(dir, lockName)))
	f.Tool = toolIn(lock)
	f.readModules()
	f.noteInitialised(lock)
	f.findTerragrunt()
	return f
}

// BackendRecord returns the file in which `init` has recorded the backend. Every command of Terraform's opens it.
func (f *Folder) BackendRecord() string { return filepath.Join(f.DataDir, stateName) }

func (f *Folder) readModules() {
	var manifest struct {
		Modules []struct{ Key, Dir string }
	}
	// Without a readable manifest Terraform cannot plan either, and says so when it is run.
	_ = json.Unmarshal(f.read(filepath.Join(f.DataDir, "modules", "modules.json")), &manifest)
	f.installed = map[string]string{}
	for _, m := range manifest.Modules {
		dir := f.abs(m.Dir)
		f.installed[m.Key] = dir
		if dir != f.Dir && !strings.HasPrefix(dir, f.DataDir+"/") && !slices.Contains(f.Modules, dir) {
			f.Modules = append(f.Modules, dir)
		}
	}
	slices.Sort(f.Modules)
}

func (f *Folder) read(path string) []byte {
	f.Inputs = append(f.Inputs, path)
	data, err := textfile.ReadText(path, maxRecordSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.Broken, f.Err = path, err
	}
	return data
}

func (f *Folder) abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(f.Dir, path)
}

// DeclaredBackend returns the backend that the code names, other than the local one, or "".
func (f *Folder) DeclaredBackend() string {
	return tfcode.Open(f.Dir, nil, f.Tool == OpenTofu).Backend()
}

// StateFile returns where a workspace's state is, or "" if the backend is not local.
func (f *Folder) StateFile(workspace string) string {
	if f.Backend != LocalBackend {
		return ""
	}
	return f.LocalStateFile(workspace)
}

// LocalStateFile returns where a local backend has, or had, a workspace's state.
func (f *Folder) LocalStateFile(workspace string) string {
	if workspace == DefaultWorkspace {
		return f.statePath
	}
	return filepath.Join(f.workspaceDir, workspace, stateName)
}

// WorkspacePattern matches the folders of a local backend's workspaces.
func (f *Folder) WorkspacePattern() string { return filepath.Join(f.workspaceDir, "*") }

// toolIn tells the tool from provider addresses: each puts its own registry in front of a short name.
func toolIn(text string) Tool {
	switch {
	case strings.Contains(text, `registry.opentofu.org/`):
		return OpenTofu
	case strings.Contains(text, `registry.terraform.io/`):
		return Terraform
	default:
		return ""
	}
}
