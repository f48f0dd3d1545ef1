package e2e

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

func TestCloudEKSTokenIsRenewedWithoutTerraform(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p := onEKS.applied(t)
	before, start := p.Files("."), time.Now()
	r := p.wantSameUsers(report.ByAWS, "eks")
	wantTrouble(t, r)
	wantEnd(t, p.credential(r, "eks"), start, 15*time.Minute)
	wantFilesKept(t, before, p.Files("."), p.Path(kubeconfigOf("eks")))
	wantKubectlUser(t, p.Sandbox, kubeconfigOf("eks"), onEKS.owner)
	wantRenewalsInMidEdit(t, p, onEKS)
}

// The other tests lean on this check, so it is tried with the real AWS CLI's tokens.
func TestCloudStandInChecksAnEKSTokensSignatureAndCluster(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p := newAWSProject(t)
	p.AWS.InstallCLI()
	keys := p.AWS.Keys(cloud.UserARN("alice"))
	for _, c := range []struct{ secret, cluster, want string }{
		{keys.Secret, cloud.EKSCluster, cloud.UserARN("alice")},
		{keys.Secret, "another", ""},
		{"another", cloud.EKSCluster, ""},
	} {
		p.Write("~/.aws/credentials", cloud.Keys{ID: keys.ID, Secret: c.secret}.Profile("default"))
		var answer execAnswer
		if err := json.Unmarshal([]byte(p.Run("aws", "eks", "get-token", "--cluster-name", c.cluster).OK().Stdout), &answer); err != nil {
			t.Fatal(err)
		}
		if got := p.whoIs(answer.Status.Token); got != c.want {
			t.Errorf("for %+v the cluster says %q", c, got)
		}
	}
}
