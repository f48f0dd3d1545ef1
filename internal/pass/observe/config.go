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

func loadConfig(path string) (configFile, error) {
	c, text, err := config.Read(path)
	return configFile{c, secret.New(string(text))}, err
}

// configReader reads unwilt.yaml. While that is broken, or missing for a moment, the last good version stays in force.
type configReader struct{ configs memo[configFile] }

func (c *configReader) read(d draft) {
	path := filepath.Join(d.Paths.Project, config.FileName)
	misnamed := strings.TrimSuffix(path, ".yaml") + ".yml"
	d.watch(path, misnamed)
	if exists(misnamed) {
		d.fault(snapshot.ConfigMisnamed, filepath.Base(misnamed), "", "")
	}
	read := c.configs.file(path, loadConfig)
	good, hasGood := read.good, read.hasGood
	switch broken, isBroken := errors.AsType[*config.Error](read.err); {
	case isBroken:
		if !hasGood {
			kept := c.configs.file(d.project.State.KeptConfig(), loadConfig)
			good, hasGood = kept.value, kept.err == nil
		}
		d.ConfigLost = !hasGood
		d.fault(snapshot.ConfigUnreadable, report.At(config.FileName, broken.Line), "", broken.Cause)
	case !read.settlesAt(d.Time, writeGrace).IsZero():
		d.LookAgain(read.settlesAt(d.Time, writeGrace))
	case read.err != nil:
		good, read.hasGood = configFile{}, false
	}
	d.Config, d.ConfigText = good.config, good.text
}
