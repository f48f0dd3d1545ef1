package e2e

import (
	"testing"

	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

// The output is a token that works. S3 is a stand-in on loopback.
func BenchmarkOutputAgainstTerraformOutput(b *testing.B) {
	for name, backend := range map[string]string{
		"local": "", "s3": "terraform {\n  backend \"s3\" {\nbucket = \"state\"\nkey = \"dev\"\nregion = \"eu-west-1\"\n}\n}\n",
	} {
		b.Run(name, func(b *testing.B) {
			s := rig.New(b)
			s = s.With(cloud.New(b, s).AWS.Keys(cloud.UserARN("me")).Env()...)
			s.Write("main.tf", backend+`data "external" "token" { program = `+rig.JSON(rig.NewClient(b).MintCommand())+" }\n"+tokenOutput)
			s.Init(rig.Terraform, ".").Apply()
			s.Watch()
			var own, peer samples
			for b.Loop() {
				for range 50 {
					own.run(b, s.Command("unwilt", "output", "-raw", "token"))
					peer.run(b, s.Command(rig.Need(b, rig.Terraform), "output", "-raw", "token"))
				}
			}
			compareTimes(b, own, peer)
		})
	}
}
