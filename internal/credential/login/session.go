package login

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Session is one person's login with one tool. It is zero for a program whose login is not known.
type Session struct {
	// Name is such as "AWS SSO".
	Name string
	// Advice has no command if the plugin itself logs in, when a client runs it in a terminal.
	Advice Advice
	// Files change when it is mended. The last element of each may be a glob.
	Files []string
	// EndsAt is zero unless a file gives the end of the session itself, and not of a token that will be refreshed.
	EndsAt time.Time
	// Silent says that the caller is a plugin that never prompts or opens a browser, as it is set up now.
	Silent bool
}

// Session returns the login that the caller's program uses.
func (c Caller) Session() Session {
	if len(c.Args) == 0 {
		return Session{}
	}
	switch filepath.Base(c.Args[0]) {
	case "aws":
		return silentIf(aws(c), c.has("eks", "get-token") && !c.awsProfile().prompts)
	case "aws-iam-authenticator":
		return silentIf(aws(c), c.has("token") && !c.awsProfile().prompts)
	case "gke-gcloud-auth-plugin":
		return silentIf(eitherGoogleLogin(c, "--use_application_default_credentials"), true)
	case "gcloud":
		return eitherGoogleLogin(c, "application-default")
	case "doctl":
		return silentIf(digitalOcean(c), c.has("kubeconfig", "exec-credential"))
	case "az":
		return azure(c)
	case "kubelogin", "kubectl", "kubectl-oidc_login":
		return kubelogin(c)
	case "tsh":
		return teleport(c)
	case "oci":
		return oracle(c)
	case "vault":
		return vault(c)
	default:
		return Session{}
	}
}

// eitherGoogleLogin returns the application default login if the caller has the argument for it, and else gcloud's own.
func eitherGoogleLogin(c Caller, forDefault string) Session {
	if c.has(forDefault) {
		return googleDefault(c)
	}
	return gcloud(c)
}

func silentIf(s Session, silent bool) Session {
	s.Silent = silent
	return s
}

// MendedBy returns the files that a login command changes. For one that is not in the table, such as a user's script,
// it returns those of every login.
func (c Caller) MendedBy(command string) []string {
	if strings.HasPrefix(command, "unwilt login ") { // it renews by itself
		return nil
	}
	c.Args = strings.Fields(command)
	if n := len(newKeyCommand); len(c.Args) > n && slices.Equal(c.Args[:n], newKeyCommand) {
		return []string{c.Args[n]}
	}
	if own := c.Session(); own.Name != "" && !strings.ContainsAny(command, `'"$`) && c.Args[0] != "aws" {
		return own.Files
	}
	// Which AWS profile Terraform uses is only a guess, so any of them counts.
	files := []string{c.path("~/.aws/sso/cache/*.json"), c.path("~/.aws/login/cache/*.json")}
	if !strings.HasPrefix(command, "aws ") {
		for _, login := range table {
			files = append(files, login.read(c).Files...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(append(files, aws(c).Files...))))
}

// Stamp stands for the content of a login's files. It does not go by their times, because tools rewrite them unchanged.
func Stamp(files []string) secret.Fingerprint {
	parts := []string{"login"}
	for _, pattern := range files {
		for _, path := range expand(pattern) {
			if content := read(path); len(content) > 0 {
				parts = append(parts, path, string(content))
			}
		}
	}
	return secret.Digest(parts...)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

func expand(pattern string) []string {
	dir, name := filepath.Split(pattern)
	if !strings.Contains(name, "*") {
		return []string{pattern}
	}
	paths, _ := filepath.Glob(globEscaper.Replace(dir) + name) // a malformed pattern matches nothing
	return paths
}

// read returns nothing for a file that cannot be read. Its own tool says so, when it is run.
func read(path string) []byte {
	content, _ := textfile.Read(path, 4*textfile.MiB)
	return content
}
