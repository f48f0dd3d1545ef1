package web

import (
	"crypto/sha256"
	"encoding/base64"
	"io/fs"
	"net/http"

	"github.com/unwilt/unwilt/static"
)

func (s *server) showSignIn(w http.ResponseWriter, r *http.Request) error {
	if !s.needsToken(r) {
		backToTheView(w, r)
		return nil
	}
	return s.askForToken(http.StatusOK, false)(w, r)
}

// signIn takes the form, which is posted to the address that showed it. A browser then keeps that address's fragment.
func (s *server) signIn(w http.ResponseWriter, r *http.Request) error {
	given := ticket(r.PostFormValue("token"))
	if !s.accepts(given) {
		return s.askForToken(http.StatusUnauthorized, true)(w, r)
	}
	http.SetCookie(w, s.cookie(r, given))
	backToTheView(w, r)
	return nil
}

func (s *server) signOut(w http.ResponseWriter, r *http.Request) {
	cookie := s.cookie(r, "")
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	http.Redirect(w, r, "/signin", http.StatusSeeOther)
}

func (s *server) cookie(r *http.Request, value string) *http.Cookie {
	return &http.Cookie{
		Name: s.cookieName(), Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

// backToTheView takes only the query from the request, so it cannot lead to another site.
func backToTheView(w http.ResponseWriter, r *http.Request) {
	http.Redirect(w, r, (&page{params: r.URL.Query()}).link(
		"event", r.URL.Query().Get("event"), "outage", r.URL.Query().Get("outage"),
	), http.StatusSeeOther)
}

// askForToken sends the sign-in form. Assets need the token too, so the form carries its own stylesheet,
// which the policy allows by its hash.
func (s *server) askForToken(status int, wrong bool) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		css, err := fs.ReadFile(static.Files(), "base.css")
		if err != nil {
			return err
		}
		digest := sha256.Sum256(css)
		hash := base64.StdEncoding.EncodeToString(digest[:])
		w.Header().Set("Content-Security-Policy", policy+"img-src data:; style-src 'sha256-"+hash+"'")
		sendPage(w, r, status, signInPage(string(css), tokenEnv(s.Service.Config()), wrong))
		return nil
	}
}
