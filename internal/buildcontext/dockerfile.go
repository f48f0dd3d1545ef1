package buildcontext

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// copies reports whether a COPY or an ADD takes a path from the context. BuildKit's parser would bring gRPC and
// containerd into the module for this one instruction.
func copies(dockerfile, rel string) bool {
	var instruction string
	for line := range strings.Lines(dockerfile) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		part, continued := strings.CutSuffix(line, `\`)
		if instruction += part; continued {
			continue
		}
		if slices.ContainsFunc(sourcesOf(instruction), func(source string) bool { return covers(source, rel) }) {
			return true
		}
		instruction = ""
	}
	return false
}

// sourcesOf returns what an instruction is sure to take from the context.
func sourcesOf(instruction string) []string {
	words := strings.Fields(instruction)
	if len(words) == 0 || !strings.EqualFold(words[0], "COPY") && !strings.EqualFold(words[0], "ADD") {
		return nil
	}
	for words = words[1:]; len(words) > 0 && strings.HasPrefix(words[0], "--"); words = words[1:] {
		if strings.HasPrefix(words[0], "--from") || strings.HasPrefix(words[0], "--exclude") {
			return nil
		}
	}
	var list []string
	if json.Unmarshal([]byte(strings.Join(words, " ")), &list) == nil {
		words = list
	}
	return words[:max(0, len(words)-1)]
}

// covers reports whether a source is a path, or a folder above it.
func covers(source, rel string) bool {
	source = path.Join("/", source)
	for name := "/" + rel; name != "/"; name = path.Dir(name) {
		if matched, _ := path.Match(source, name); matched {
			return true
		}
	}
	return source == "/"
}
