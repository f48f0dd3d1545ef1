package gardenbridge

import (
	"testing"

	"github.com/unwilt/unwilt/internal/kube"
)

func TestWhichSettingsPassOverAnotherWorktreesLiveKubeconfig(t *testing.T) {
	for setting, refuses := range map[string]bool{
		kube.LiveSetting(""):   true,
		kube.LiveSetting("kc"): true,
		kube.LiveSetting("${providers.terraform.outputs.path}"):                                                  true,
		"kubeconfig: {$if: '${!!local.env.UNWILT_KUBECONFIG}', $then: '.unwilt/${environment.name}.kubeconfig'}": false,
		"kubeconfig: ${local.env.UNWILT_KUBECONFIG || 'kc'}":                                                     false,
	} {
		p := files{"garden.yml": header + "providers:\n- name: local-kubernetes\n  " + setting}.load(t)
		c, own := p.Clusters("dev", nil)[0], kube.LivePath(p.paths.Project)
		if !c.OffersLive || c.LiveKubeconfig == "" || c.Refuses(own) || c.Refuses(own+".1a2b") {
			t.Errorf("%s does not take its own: %+v", setting, c)
		}
		for _, other := range []string{"/main", p.paths.Project + "-2", p.paths.Project + "/worktree"} {
			if c.Refuses(kube.LivePath(other)) != refuses {
				t.Errorf("%s, offered that of %s: want refused %t", setting, other, refuses)
			}
		}
	}
}
