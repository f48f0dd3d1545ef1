package fakegarden

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// instance is an environment whose provider is resolved once, by the first deploy that gets that far.
type instance struct {
	*Environment
	outputs Outputs
}

// deploy runs an exec Deploy action that is defined in the project's own folder.
func (i *instance) deploy(action string, log logFile) error {
	err := log.printf("Starting command run in environment %s.%s in project %s", i.Name, i.Namespace, i.project.Name)
	if err != nil {
		return err
	}
	if err := i.resolveProvider(log); err != nil {
		return err
	}
	index := slices.IndexFunc(i.documents, func(d document) bool {
		return d.Kind == "Deploy" && d.Type == "exec" && d.Name == action
	})
	if index < 0 {
		return fmt.Errorf("the project's folder has no exec Deploy action %q", action)
	}

	var spec struct {
		DeployCommand []string
		Env           object
	}
	withOutputs := maps.Clone(i.scope)
	withOutputs["providers"] = object{"terraform": object{"outputs": object(i.outputs)}}
	if err := withOutputs.resolveInto(&spec, i.documents[index].Spec); err != nil {
		return err
	}
	if len(spec.DeployCommand) == 0 {
		return fmt.Errorf("action %s has no deployCommand", action)
	}
	var variables []string
	for name, value := range spec.Env {
		variables = append(variables, fmt.Sprint(name, "=", value))
	}
	_, err = run(i.Root, variables, spec.DeployCommand[0], spec.DeployCommand[1:]...)
	return err
}

func (i *instance) resolveProvider(log logFile) error {
	if i.outputs != nil {
		return nil
	}
	provider, err := i.Terraform()
	if err != nil {
		return err
	}
	if err := log.printf("Using Terraform root config at path %s", filepath.Join(i.Root, provider.InitRoot)); err != nil {
		return err
	}
	outputs, err := provider.resolve(log)
	if err != nil {
		return err
	}
	i.outputs = outputs
	return nil
}

// runInRoot is `plugins terraform COMMAND-root`. It applies nothing by itself, and leaves no status file.
func (i *instance) runInRoot(command string, args []string) error {
	provider, err := i.Terraform()
	if err != nil {
		return err
	}
	if _, isHit := provider.Cached(); !isHit {
		if err := provider.runPreInit(); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(CacheFile(i.Root, "terraform")); err != nil {
		return err
	}
	varFlags, err := provider.prepare()
	if err == nil {
		_, err = provider.terraform(slices.Concat([]string{command}, varFlags, args)...)
	}
	return err
}
