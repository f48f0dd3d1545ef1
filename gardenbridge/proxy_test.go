package gardenbridge

import "testing"

// The answers are those of proxy-from-env 1.1.0 for https://127.0.0.1:21000.
func TestWhichSpellingsOfNoProxyGardenHonours(t *testing.T) {
	for list, proxied := range map[string]bool{
		"127.0.0.1": false, "a, 127.0.0.1,": false, "a 127.0.0.1": false, "*": false, "a,*": false, ".0.0.1": false,
		"*.1": false, "127.0.0.1:21000": false, "127.0.0.1:0": false, "*:21000": false,

		"": true, "localhost": true, "127.0.0.0/8": true, "127.*": true, "::1": true, "127.0.0.1:80": true,
		"127.0.0.1:": true, "127.0.0.10": true, "a;127.0.0.1": true, "https://127.0.0.1": true,
	} {
		env := map[string]string{"HTTPS_PROXY": "proxy.invalid", "NO_PROXY": list}
		if got := ProxyIn(func(name string) string { return env[name] }); got.Takes(21000) != proxied {
			t.Errorf("NO_PROXY=%q gave %+v", list, got)
		}
	}
}

func TestWhichProxyVariablesGardenReads(t *testing.T) {
	for name, c := range map[string]struct {
		env                  map[string]string
		variable, exceptions string
	}{
		"none":                    {},
		"not the one for http":    {env: map[string]string{"HTTP_PROXY": "p"}},
		"the one for all":         {map[string]string{"ALL_PROXY": "p"}, "ALL_PROXY", ""},
		"lower case hides upper":  {map[string]string{"https_proxy": "p", "HTTPS_PROXY": "q", "no_proxy": "a", "NO_PROXY": "*"}, "https_proxy", "no_proxy"},
		"and npm's own hide both": {map[string]string{"npm_config_proxy": "p", "npm_config_no_proxy": "a", "no_proxy": "*"}, "npm_config_proxy", "npm_config_no_proxy"},
	} {
		got := ProxyIn(func(name string) string { return c.env[name] })
		if got.Variable != c.variable || got.Exceptions != c.exceptions || got.Takes(21000) != (c.variable != "") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
