package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/unwilt/unwilt/internal/report"
)

// fault is what is wrong under a top-level key, in one item if that key holds a list.
type fault struct {
	key   string
	item  int
	cause string
}

func (f fault) line(top *yaml.Node) int {
	for i := 0; i+1 < len(top.Content); i += 2 {
		if key, value := top.Content[i], top.Content[i+1]; key.Value == f.key {
			if value.Kind == yaml.SequenceNode && f.item < len(value.Content) {
				return value.Content[f.item].Line
			}
			return key.Line
		}
	}
	return 0
}

func (c Config) validate() *fault {
	return cmp.Or(
		each("terraform", Root.check, c.Terraform...),
		each("kubeconfigs", checkName, c.Kubeconfigs...),
		each("contexts", checkName, c.Contexts...),
		each("show", checkName, c.Show...),
		each("env", checkEnv, c.Env),
		each("notify", checkName, c.Notify...),
		each("renew", Renewal.check, c.Renew...),
		each("garden", Garden.check, c.Garden),
		each("webhooks", Webhook.check, c.Webhooks...),
		each("hooks", checkVariable, c.Hooks.SecretEnv),
		each("dashboard", checkVariable, c.Dashboard.TokenEnv),
		each("ignore", Ignore.check, c.Ignore...),
		each("renderedFiles", RenderedFiles.check, c.RenderedFiles),
		each("guard", Guard.check, c.Guard),
		each("pullInterval", checkDuration, c.PullInterval),
		each("commandTimeout", checkDuration, c.CommandTimeout),
	)
}

// each applies check, which returns a cause or "", to every item.
func each[T any](key string, check func(T) string, items ...T) *fault {
	for i, item := range items {
		if cause := check(item); cause != "" {
			return &fault{key, i, cause}
		}
	}
	return nil
}

func when(wrong bool, cause string) string {
	if wrong {
		return cause
	}
	return ""
}

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(c bool) bool { return !c }))
}

func checkName(name string) string { return when(name == "", "an item is empty") }

func checkDuration(d time.Duration) string {
	return when(d != 0 && d < time.Second, "it must be at least 1s")
}

func checkVariable(name string) string {
	isName := regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString(name)
	return when(name != "" && (!isName || strings.HasPrefix(name, "whsec_")),
		"a key that ends in Env takes the name of an environment variable, without $, not its value")
}

func checkEnv(env map[string]string) string {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == "" || checkVariable(name) != "" {
			return fmt.Sprintf("%q is not the name of a variable: use letters, digits and _, and no digit first", name)
		}
		if !regexp.MustCompile(`^(.+#)?[\pL_][\pL\pN_-]*$`).MatchString(env[name]) {
			return name + " takes the name of an output, as NAME or ROOT#NAME"
		}
	}
	return ""
}

func checkURL(key, raw string) string {
	u, err := url.Parse(raw)
	return when(err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https",
		key+" must be an http:// or https:// address")
}

// Confidential reports whether a secret sent to this address stays private: it is https, or on this machine.
func Confidential(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	return u.Scheme == "https" || u.Scheme == "http" && loopback
}

func (r RenderedFiles) check() string {
	return when(r != "" && r != RenewRendered && r != LeaveRendered, "it must be renew or leave")
}

func (g Guard) check() string {
	return when(g != "" && g != GuardOn && g != GuardDestroy && g != GuardOff, "it must be on, destroy or off")
}

func (r Root) check() string {
	return cmp.Or(
		when(r.Root == "", "root is required"),
		when(strings.ContainsAny(r.Workspace, `/\`), "workspace must be a name, not a path"),
	)
}

func (r Renewal) check() string {
	ways := count(len(r.Command) > 0, r.OAuth2 != nil, r.Google != nil)
	cause := cmp.Or(
		when(count(r.User != "", r.Output != "") != 1, "give either user or output"),
		r.checkPlugin(ways),
		when(ways > 1 || ways == 0 && r.Every == 0 && r.Plugin == "",
			"give exactly one of command, oauth2 and google, or only every or plugin"),
		when(r.Output != "" && ways > 0 && len(r.Command) == 0, "an output can be renewed only by a command or a plan"),
		when(r.Every != 0 && r.Every < time.Second, "every must be at least 1s"),
		when(r.Google != nil && r.Google.MetadataServer && r.Google.CredentialsFile != "",
			"give credentialsFile or metadataServer, not both"),
	)
	if cause == "" && r.OAuth2 != nil {
		return r.OAuth2.check()
	}
	return cause
}

func (r Renewal) checkPlugin(ways int) string {
	if r.Plugin == "" {
		return ""
	}
	return cmp.Or(
		when(r.Plugin != CheckPlugin && r.Plugin != NeverPlugin, "plugin must be check or never"),
		when(r.User == "" || ways > 0 || r.Every != 0, "plugin is for a user with an exec plugin, which nothing else renews"),
	)
}

func (o OAuth2) check() string {
	return cmp.Or(
		when(o.ClientID == "", "oauth2 needs clientID"),
		when(o.Grant() != DeviceFlow && o.Grant() != ClientCredentialsFlow, "flow must be device or clientCredentials"),
		when(o.Grant() == DeviceFlow && o.Issuer == "", "a device login needs issuer"),
		when(o.Grant() == ClientCredentialsFlow && o.ClientSecretEnv == "", "client credentials need clientSecretEnv"),
		when(!Confidential(cmp.Or(o.Issuer, o.TokenURL)) || !Confidential(cmp.Or(o.TokenURL, o.Issuer)),
			"oauth2 needs issuer or tokenURL as an https:// address"),
		checkVariable(o.ClientSecretEnv),
	)
}

func (g Garden) check() string {
	if g == (Garden{}) {
		return ""
	}
	return cmp.Or(
		checkURL("url", g.URL),
		when(strings.Contains(g.URL, "key="), "url must not hold the key; name its variable in keyEnv"),
		checkVariable(g.KeyEnv),
	)
}

func (w Webhook) check() string {
	matchesNothing := func(pattern string) bool {
		return !slices.ContainsFunc(report.EventTypes, func(t report.EventType) bool {
			ok, _ := path.Match(pattern, string(t))
			return ok
		})
	}
	return cmp.Or(
		checkURL("url", w.URL),
		when(w.SecretEnv == "", "secretEnv is required, because every webhook is signed"),
		checkVariable(w.SecretEnv),
		when(slices.ContainsFunc(w.Events, matchesNothing), "a pattern in events matches no event type"),
	)
}

func (i Ignore) check() string {
	_, known := i.Code.Row()
	return cmp.Or(
		when(!known, "code must be a finding code, such as terraform.token-in-trigger"),
		when(!doublestar.ValidatePattern(i.Path), "path is not a valid pattern"),
	)
}
