package observe

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// rootSettings is what unwilt.yaml says under terraform, by folder.
type rootSettings map[string][]config.Root

func settingsByRoot(d draft) rootSettings {
	settings := rootSettings{}
	for _, setting := range d.Config.Terraform {
		dir := d.Paths.Abs(setting.Root)
		settings[dir] = append(settings[dir], setting)
	}
	return settings
}

// of returns the settings of a workspace of a root, or with workspace "" of any.
func (s rootSettings) of(dir, workspace string) config.Root {
	var found config.Root
	for _, setting := range slices.Backward(s[dir]) {
		switch {
		case setting.Workspace == workspace && workspace != "":
			return setting
		case setting.Workspace == "" || workspace == "":
			found = setting
		default:
			found.Binary = cmp.Or(found.Binary, setting.Binary)
		}
	}
	return found
}

func (r *rootReader) envFile(d draft, dir string, setting config.Root) map[string]secret.Value {
	if setting.EnvFile == "" {
		return nil
	}
	path := inRootOrProject(d.Paths, dir, setting.EnvFile)
	d.watch(path)
	read := r.envFiles.file(path, func(path string) (map[string]secret.Value, error) {
		text, err := textfile.ReadText(path, textfile.MiB)
		if err != nil {
			return nil, err
		}
		return parseEnv(text, d.project.Getenv)
	})
	if read.err != nil {
		d.fault(snapshot.EnvFileUnreadable, d.Paths.Show(path), "", read.err.Error())
	}
	return read.good
}

// parseEnv reads an env file, with $NAME taken from an earlier line or else from getenv. The library knows only
// earlier lines, so each outside variable gets one, with a placeholder that needs no quoting.
func parseEnv(text []byte, getenv func(string) string) (map[string]secret.Value, error) {
	var lines bytes.Buffer
	var placeholders []string
	mark := rand.Text()
	os.Expand(string(text), func(name string) string {
		if value := getenv(name); value != "" {
			fmt.Fprintf(&lines, "%s=%s%s%s\n", name, mark, name, mark)
			placeholders = append(placeholders, mark+name+mark, value)
		}
		return ""
	})
	own, ownErr := godotenv.UnmarshalBytes(text)
	all, err := godotenv.UnmarshalBytes(append(lines.Bytes(), text...))
	if ownErr != nil || err != nil {
		return nil, errors.New("its lines are not all NAME=value") // the library's error quotes them
	}
	fill := strings.NewReplacer(placeholders...)
	env := map[string]secret.Value{}
	for name := range own {
		env[name] = secret.New(fill.Replace(all[name]))
	}
	return env, nil
}
