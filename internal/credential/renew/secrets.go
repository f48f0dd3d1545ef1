package renew

import (
	"cmp"

	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// Secrets returns those that only the renewers read: in Google's credentials files, and of saved logins.
func Secrets(p *project.Project, c config.Config) []secret.Value {
	var found []secret.Value
	for _, rule := range c.Renew {
		if rule.Google != nil && !rule.Google.MetadataServer {
			// What cannot be read here has not been read for a renewal either.
			file, _ := textfile.ReadText(p.Paths.Abs(googleFileName(p, rule.Google)), textfile.MiB)
			found = append(found, googleSecrets(file)...)
		}
		if o := rule.OAuth2; o != nil {
			saved := vault.Open(p.State, vault.Key(cmp.Or(o.Issuer, o.TokenURL), o.ClientID))
			found = append(found, saved.Named(rule.User))
		}
	}
	return found
}
