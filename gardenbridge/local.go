package gardenbridge

import (
	"os/user"
	"runtime"
	"strings"
)

// local returns a key of Garden's `local` context, other than env; "" if it is not known.
func (p *Project) local(key string) string {
	switch key {
	case "projectPath":
		return p.paths.Project
	case "username":
		return p.username()
	case "usernameLowerCase":
		return strings.ToLower(p.username())
	case "platform":
		return runtime.GOOS // Node has the same names for Linux and macOS
	case "arch":
		return map[string]string{"amd64": "x64", "arm64": "arm64"}[runtime.GOARCH]
	default:
		return ""
	}
}

// username asks the variables that Garden asks, in its order, and then the system.
func (p *Project) username() string {
	for _, variable := range []string{"SUDO_USER", "C9_USER", "LOGNAME", "USER", "LNAME", "USERNAME"} {
		if name := p.getenv(variable); name != "" {
			return name
		}
	}
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}
