package observe

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/report"
)

// configReader reads unwilt.yaml. While that is broken, the last good version stays in force.
type configReader struct{ configs memo[config.Config] }

func (c *configReader) read(d draft) {
	path := filepath.Join(d.Paths.Project, config.FileName)
	misnamed := strings.TrimSuffix(path, ".yaml") + ".yml"
	d.watch(path, misnamed)
	read := c.configs.file(path, config.Load)
	d.Config = read.good
	if exists(misnamed) {
		d.fault(snapshot.ConfigMisnamed, filepath.Base(misnamed), "", "")
	}
	if broken, ok := errors.AsType[*config.Error](read.err); ok {
		d.ConfigLost = !read.hasGood
		d.fault(snapshot.ConfigUnreadable, report.At(config.FileName, broken.Line), "", broken.Cause)
	}
}
