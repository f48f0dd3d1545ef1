package login

import (
	"regexp"
	"strings"
	"testing"
)

func TestALoginThatRanOutIsToldFromOtherFailures(t *testing.T) {
	for text, want := range map[string]string{
		`oauth2: "invalid_grant" "reauth related error (invalid_rapt)"`:     Google.Command,
		"ERROR: Reauthentication failed.":                                   "gcloud auth login",
		"Error when retrieving token: Token has expired and refresh failed": "aws sso login",
		"AADSTS700082: the refresh token has expired":                       "az login",
		"Unable to authenticate you":                                        "doctl auth init",
		"Your session has expired":                                          "unwilt fix",
		"dial tcp: connection refused":                                      "",
		"Error: No value for required variable":                             "",
	} {
		advice, ended := Recognise(text)
		matches := regexp.MustCompile(Pattern()).MatchString(strings.ToLower(text))
		if advice.Command != want || ended != (want != "") || matches != ended {
			t.Errorf("%s: got %q, and the pattern says %t; want %q", text, advice.Command, matches, want)
		}
	}
}
