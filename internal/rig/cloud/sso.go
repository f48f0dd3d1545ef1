package cloud

import (
	"crypto/rand"
	"crypto/sha1"
	"fmt"
	"net/http"
	"time"

	"github.com/unwilt/unwilt/internal/rig"
)

const (
	ssoSession  = "company"
	ssoStartURL = "https://company.awsapps.com/start"
)

// SSOProfile returns the sections of ~/.aws/config for a profile that has a role in [DevAccount] through SSO.
func SSOProfile(name, role string) string {
	return fmt.Sprintf("[profile %s]\nsso_session = %s\nsso_account_id = %s\nsso_role_name = %s\n"+
		"[sso-session %[2]s]\nsso_region = eu-west-1\nsso_start_url = %[5]s\n",
		name, ssoSession, DevAccount, role, ssoStartURL)
}

// LoginSSO stands in for `aws sso login`, and writes the file that it would.
func (a *AWS) LoginSSO() {
	a.c.t.Helper()
	access, refresh := rand.Text(), rand.Text()
	a.c.locked(func() { a.ssoTokens[access], a.ssoTokens[refresh] = true, true })
	a.writeSSOCache(access, refresh, time.Hour)
}

// EndSSO ends the login, and leaves its file as it is the next morning.
func (a *AWS) EndSSO() {
	a.c.t.Helper()
	a.c.locked(func() { clear(a.ssoTokens) })
	a.writeSSOCache(rand.Text(), rand.Text(), -time.Hour)
}

func (a *AWS) writeSSOCache(access, refresh string, left time.Duration) {
	a.c.t.Helper()
	a.c.s.Write(fmt.Sprintf("~/.aws/sso/cache/%x.json", sha1.Sum([]byte(ssoSession))), rig.JSON(object{
		"startUrl": ssoStartURL, "region": "eu-west-1", "accessToken": access, "expiresAt": after(left),
		"refreshToken": refresh, "clientId": "made-up", "clientSecret": "made-up",
		"registrationExpiresAt": after(30 * 24 * time.Hour),
	}))
}

func (a *AWS) serveSSORole(w http.ResponseWriter, r *http.Request) {
	if !a.ssoTokens[r.Header.Get("X-Amz-Sso_bearer_token")] {
		w.Header().Set("X-Amzn-Errortype", "UnauthorizedException")
		answer(w, http.StatusUnauthorized, object{"message": "Session token not found or invalid"})
		return
	}
	role := fmt.Sprintf("arn:aws:iam::%s:role/%s", r.FormValue("account_id"), r.FormValue("role_name"))
	key := a.issue(Grant{User: role}, "alice@example.com")
	answer(w, http.StatusOK, object{"roleCredentials": object{
		"accessKeyId": key.ID, "secretAccessKey": key.Secret, "sessionToken": key.Token,
		"expiration": time.Now().Add(time.Hour).UnixMilli(),
	}})
}

func (a *AWS) serveSSORefresh(w http.ResponseWriter, r *http.Request) {
	var asked struct{ RefreshToken string }
	if !decode(w, r, &asked) {
		return
	}
	if !a.ssoTokens[asked.RefreshToken] {
		w.Header().Set("X-Amzn-Errortype", "InvalidGrantException")
		answer(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": "Invalid refresh token"})
		return
	}
	access := rand.Text()
	a.ssoTokens[access] = true
	answer(w, http.StatusOK, object{"accessToken": access, "expiresIn": 3600, "refreshToken": asked.RefreshToken})
}
