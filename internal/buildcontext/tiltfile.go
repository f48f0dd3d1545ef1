package buildcontext

import (
	"cmp"
	"path/filepath"
	"slices"

	"go.starlark.net/syntax"
)

// tiltBuilds returns the images of a Tiltfile. complete is false if it may have some whose arguments are not literal.
func tiltBuilds(path, text string) (builds []build, complete bool) {
	options := syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true}
	file, err := options.Parse(path, text, 0)
	if err != nil {
		return nil, false
	}
	complete = true
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && isDockerBuild(call) {
			b, known := tiltBuild(path, call)
			if complete = complete && known; known {
				builds = append(builds, b)
			}
		}
		return true
	})
	return builds, complete
}

func isDockerBuild(call *syntax.CallExpr) bool {
	name, ok := call.Fn.(*syntax.Ident)
	return ok && (name.Name == "docker_build" || name.Name == "docker_build_with_restart")
}

func tiltBuild(tiltfile string, call *syntax.CallExpr) (b build, known bool) {
	given := map[string][]string{}
	for i, argument := range call.Args {
		var name string
		if named, ok := argument.(*syntax.BinaryExpr); ok && named.Op == syntax.EQ {
			name, argument = named.X.(*syntax.Ident).Name, named.Y // the parser allows nothing else there
		} else if i == 1 {
			name = "context"
		}
		texts, literal := literals(argument)
		_, unpacked := argument.(*syntax.UnaryExpr)
		matters := slices.Contains([]string{"context", "dockerfile", "only", "ignore"}, name)
		if matters && !literal || unpacked || name == "dockerfile_contents" {
			return b, false
		}
		given[name] = texts
	}
	abs := func(name string) string {
		if filepath.IsAbs(name) {
			return filepath.Clean(name)
		}
		return filepath.Join(filepath.Dir(tiltfile), name)
	}
	context := cmp.Or(given["context"]...)
	return build{
		context: abs(context), dockerfile: abs(cmp.Or(cmp.Or(given["dockerfile"]...), context+"/Dockerfile")),
		tiltfile: tiltfile, only: given["only"], ignore: given["ignore"],
	}, context != ""
}

// literals returns the value of a string, or of a list of strings.
func literals(e syntax.Expr) (texts []string, ok bool) {
	items := []syntax.Expr{e}
	if list, isList := e.(*syntax.ListExpr); isList {
		items = list.List
	}
	for _, item := range items {
		literal, isLiteral := item.(*syntax.Literal)
		if !isLiteral || literal.Token != syntax.STRING {
			return nil, false
		}
		texts = append(texts, literal.Value.(string))
	}
	return texts, true
}
