package secret

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestAVariableThatNamesAFileIsNoSecretAndOneThatHoldsItIs(t *testing.T) {
	const kubeconfig = "users:\n- name: dev\n  user: {token: made-up-token}\n"
	for pair, hidden := range map[string]bool{
		"KUBECONFIG=kubeconfig":                       false,
		"KUBECONFIG=infra/dev.yaml:/home/me/my files": false,
		"UNWILT_KUBECONFIG=.unwilt/dev.kubeconfig":    false,
		"TF_VAR_kube_config=kubeconfig.yaml":          false,
		"GOOGLE_APPLICATION_CREDENTIALS=deploy.json":  false,
		"GOOGLE_APPLICATION_CREDENTIALS=/keys/deploy": false,

		"KUBECONFIG=" + kubeconfig:                                                            true,
		`KUBECONFIG={"users": [{"name": "dev"}]}`:                                             true,
		"KUBECONFIG=" + base64.StdEncoding.EncodeToString([]byte(kubeconfig)):                 true,
		"KUBECONFIG=" + base64.RawURLEncoding.EncodeToString([]byte(kubeconfig)):              true,
		"KUBECONFIG=" + strings.ReplaceAll("users:\n- user:\n    token: made-up", "\n", `\n`): true,
		`GOOGLE_CREDENTIALS={"type": "service_account"}`:                                      true,
		"REGISTRY_CREDENTIALS=someone:swordfish":                                              true,
		"DB_PASSWORD=swordfish.json":                                                          true,
	} {
		_, value, _ := strings.Cut(pair, "=")
		if got := Hide(value, FromEnviron([]string{pair})...) != value; got != hidden {
			t.Errorf("%q: hidden is %t", pair, got)
		}
	}
}
