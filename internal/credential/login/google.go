package login

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Google has two logins, and neither mends the other. No file says when they end.

const gcloudVariable = "CLOUDSDK_CONFIG"

func (c Caller) gcloudFile(name string) string {
	return c.path(filepath.Join(cmp.Or(c.getenv(gcloudVariable), "~/.config/gcloud"), name))
}

// gcloud is the login of gcloud itself, and so of gke-gcloud-auth-plugin.
func gcloud(c Caller) Session {
	active := c.gcloudFile("active_config")
	name := cmp.Or(c.flag("--configuration"), c.getenv("CLOUDSDK_ACTIVE_CONFIG_NAME"),
		strings.TrimSpace(string(read(active))), "default")
	configFile := c.gcloudFile("configurations/config_" + name)
	config, _ := readSettings(configFile) // without it, the command names no account
	words := []string{"gcloud", "auth", "login"}
	account := cmp.Or(c.flag("--account"), c.getenv("CLOUDSDK_CORE_ACCOUNT"), config["core"]["account"])
	if strings.Contains(account, "@") && account[0] != '-' && !strings.HasSuffix(account, ".gserviceaccount.com") {
		words = append(words, account)
	}
	return Session{
		Name: "gcloud", Advice: Advice{Command: c.command([]string{gcloudVariable}, words...)},
		Files: []string{active, configFile, c.gcloudFile("credentials.db")},
	}
}

// googleDefault is the application default login, which Terraform and Google's libraries use.
func googleDefault(c Caller) Session {
	file := c.gcloudFile("application_default_credentials.json")
	if named := c.getenv("GOOGLE_APPLICATION_CREDENTIALS"); named != "" {
		file = c.path(named)
	}
	return Session{Name: "Google application default", Advice: c.GoogleFile(file, read(file)), Files: []string{file}}
}

// GoogleFile returns the advice for the login in Google's credentials, which have this name and content.
func (c Caller) GoogleFile(name string, content []byte) Advice {
	if key := gjson.GetManyBytes(content, "type", "client_email"); key[0].Str == "service_account" {
		said := "The key of " + key[1].Str + " has been deleted or disabled, unless this machine's clock is wrong."
		if len(read(c.path(name))) == 0 {
			return Advice{Words: said + " Put a new one in its place."}
		}
		words := slices.Concat(newKeyCommand, []string{c.path(name), "--iam-account=" + key[1].Str})
		return Advice{said + " Make a new one.", c.command(nil, words...)}
	}
	words := strings.Fields(Google.Command)
	// A plain login would replace the file, and the service account in it by the person.
	address := gjson.GetBytes(content, "service_account_impersonation_url").Str
	if account, found := strings.CutSuffix(path.Base(address), ":generateAccessToken"); found {
		words = append(words, "--impersonate-service-account="+account)
	}
	return Advice{Command: c.command([]string{gcloudVariable}, words...)}
}

// newKeyCommand is followed by the file to write.
var newKeyCommand = strings.Fields("gcloud iam service-accounts keys create")
