package config

import _ "embed" // for Schema

// Schema is the JSON Schema of the file, for editors. A test keeps its keys the same as Config's.
//
//go:embed unwilt.schema.json
var Schema string
