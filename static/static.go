// Package static holds the dashboard's stylesheets, script and icon. They are served as they are written.
package static

import (
	"embed"
	"io/fs"
)

//go:embed *.css *.js *.svg
var files embed.FS

// Files returns the assets.
func Files() fs.FS { return files }
