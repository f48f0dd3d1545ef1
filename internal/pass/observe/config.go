package observe

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// configFile is a good version of unwilt.yaml.
type configFile struct {
	config config.Config
	text   secret.Value
}

// errEmptied marks a file with no bytes, which is how an editor's save begins.
var errEmptied = errors.New("the file is empty")

func loadConfig(path string) (configFile, error) {
	c, text, err := config.Read(path)
	if err == nil && len(text) == 0 {
		err = errEmptied
	}
	return configFile{c, secret.New(string(text))}, err
}

// configReader reads unwilt.yaml. While that is broken, or missing or empty for a moment, the last good version stays
// in force.
type configReader struct{ configs memo[configFile] }

func (c *configReader) read(d draft) {
	path := filepath.Join(d.Paths.Project, config.FileName)
	misnamed := strings.TrimSuffix(path, ".yaml") + ".yml"
	d.watch(path, misnamed)
	if exists(misnamed) {
		d.fault(snapshot.ConfigMisnamed, filepath.Base(misnamed), "", "")
	}
	read := c.configs.file(path, loadConfig)
	settles := read.firstSeen(d.Time).Add(writeGrace)
	switch broken, isBroken := errors.AsType[*config.Error](read.err); {
	case isBroken:
		if !read.hasGood {
			kept := c.configs.file(d.project.State.KeptConfig(), loadConfig)
			read.good, read.hasGood = kept.value, kept.err == nil
		}
		d.ConfigLost = !read.hasGood
		d.fault(snapshot.ConfigUnreadable, report.At(config.FileName, broken.Line), "", broken.Cause)
	case read.err == nil:
	case read.hasGood && d.Time.Before(settles):
		d.LookAgain(settles)
	default:
		read.good, read.hasGood = configFile{}, false
	}
	d.Config, d.ConfigText = read.good.config, read.good.text
}
