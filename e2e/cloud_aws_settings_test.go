package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
	"github.com/unwilt/unwilt/internal/rig/cloud"
)

// awsAliases returns code with a provider, a token and a kubeconfig user for each case.
func (p *cloudProject) awsAliases(cases map[string]aliasCase) string {
	var code strings.Builder
	for name, c := range cases {
		fmt.Fprintf(&code, "provider \"aws\" {\nalias = %[1]q\n%[2]s\n}\n"+
			"data \"aws_eks_cluster_auth\" %[1]q {\nprovider = aws.%[1]s\nname = %[3]q\n}\n", name, c.settings, cloud.EKSCluster)
		code.WriteString(p.render(name, "data.aws_eks_cluster_auth."+name+".token"))
	}
	return code.String()
}

func assumeRole(role string, more ...string) string {
	return fmt.Sprintf("assume_role {\nrole_arn = %q\n%s\n}\n", cloud.RoleARN(role), strings.Join(more, "\n"))
}

func keySettings(k cloud.Keys) string {
	return fmt.Sprintf("access_key = %q\nsecret_key = %q\ntoken = %q\n", k.ID, k.Secret, k.Token)
}

const inIreland = "region = \"eu-west-1\"\n"

func TestCloudAWSSettingsInTheProviderBlock(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p, user, role := newAWSProject(t, "default", "dev"), cloud.UserARN, cloud.RoleARN
	p.Write("aws/credentials", p.AWS.Keys(user("project")).Profile("default"))
	p.Write("~/work/config", "[profile work]\nregion = us-west-2\nrole_arn = "+role("work")+"\nsource_profile = dev\n")
	cases := map[string]aliasCase{
		"nothing":           {"", user("default")},
		"profile":           {inIreland + "profile = var.profile", user("dev")},
		"credentials_files": {`shared_credentials_files = ["aws/credentials"]`, user("project")},
		"config_files":      {"shared_config_files = [\"~/work/config\"]\nprofile = \"work\"", role("work")},
		"keys":              {keySettings(p.AWS.Keys(user("keys"))), user("keys")},
		"session":           {keySettings(p.AWS.Keys(role("session"))), role("session")},
		"role":              {assumeRole("deployer"), role("deployer")},
		"role_in_full":      {assumeRole("deployer", `session_name = "garden"`, `external_id = "shop-42"`, `duration = "20m"`), role("deployer")},
		"chain":             {inIreland + "profile = \"dev\"\n" + assumeRole("hop", `external_id = "first"`) + assumeRole("deployer"), role("deployer")},
	}
	p.apply("aws", "variable \"profile\" { default = \"dev\" }\n"+p.awsAliases(cases)+`data "aws_eks_cluster_auth" "region" {
  provider = aws.nothing
  name     = "`+cloud.EKSCluster+`"
  region   = "ap-south-1"
}
`+p.render("region", "data.aws_eks_cluster_auth.region.token"))
	cases["region"] = aliasCase{owner: user("default")}
	p.wantAliases(report.ByAWS, cases)
}

func TestCloudAWSProfilesOfEachKind(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p, role := newAWSProject(t, "default", "dev"), cloud.RoleARN
	p.AWS.LoginSSO()
	process := p.Script("~/keys.sh", "echo '"+p.AWS.Keys(role("process")).Printed()+"'")
	p.Write("~/.aws/config", cloud.SSOProfile("sso", "developer")+fmt.Sprintf(`[profile role]
role_arn = %s
source_profile = dev
role_session_name = garden
external_id = shop-42
duration_seconds = 1800
[profile sso_role]
role_arn = %[1]s
source_profile = sso
[profile process]
credential_process = %s
`, role("deployer"), process))
	cases := map[string]aliasCase{}
	for profile, owner := range map[string]string{"role": "deployer", "sso": "developer", "sso_role": "deployer", "process": "process"} {
		cases[profile] = aliasCase{inIreland + "profile = " + rig.JSON(profile), role(owner)}
	}
	p.apply("aws", p.awsAliases(cases))
	p.wantAliases(report.ByAWS, cases)
}

func TestCloudAWSSettingsInTheEnvironment(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	user := cloud.UserARN
	// KEYS stands for the variables with the keys of the user "env". The owners are those without a setting, and with
	// a profile in the provider block.
	for name, c := range map[string]struct{ variables, plain, withProfile string }{
		"keys":                 {"KEYS AWS_REGION=us-east-2", user("env"), user("block")},
		"a profile":            {"AWS_PROFILE=dev AWS_DEFAULT_REGION=us-west-1", user("dev"), user("block")},
		"keys and a profile":   {"KEYS AWS_PROFILE=dev AWS_REGION=us-east-1", user("env"), user("block")},
		"files somewhere else": {"AWS_SHARED_CREDENTIALS_FILE=aws/credentials AWS_CONFIG_FILE=aws/config", user("elsewhere"), user("elsewhere-block")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newAWSProject(t, "default", "dev", "block")
			p.Write("aws/credentials", p.AWS.Keys(user("elsewhere")).Profile("default")+p.AWS.Keys(user("elsewhere-block")).Profile("block"))
			p.Write("aws/config", "[default]\nregion = ca-central-1\n")
			p = p.with(strings.Fields(strings.Replace(c.variables, "KEYS", strings.Join(p.AWS.Keys(user("env")).Env(), " "), 1))...)
			cases := map[string]aliasCase{"plain": {"", c.plain}, "profile": {inIreland + `profile = "block"`, c.withProfile}}
			p.apply("aws", p.awsAliases(cases))
			p.wantAliases(report.ByAWS, cases)
		})
	}
}

func TestCloudAWSSettingsThatAreLeftToThePlan(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p := newAWSProject(t, "default")
	cases := map[string]aliasCase{
		"accounts":  {plannedAWSSetting, cloud.UserARN("default")},
		"endpoints": {`endpoints { sts = "https://sts.eu-north-1.amazonaws.com" }`, cloud.UserARN("default")},
		"web_identity": {fmt.Sprintf("assume_role_with_web_identity {\nrole_arn = %q\nsession_name = \"ci\"\nweb_identity_token = \"pipeline\"\n}",
			cloud.RoleARN("ci")), cloud.RoleARN("ci")},
	}
	p.apply("aws", p.awsAliases(cases))
	p.wantAliases(report.ByTerraform, cases)
	wantHarmlessTerraform(t, p.Sandbox)
}

func TestCloudAWSMachinesOwnRoleIsLeftToThePlan(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	for name, variable := range map[string]func(*cloud.AWS) string{
		"a container": (*cloud.AWS).ContainerEnv,
		// The instance's metadata server is the stand-in too, by AWS_EC2_METADATA_SERVICE_ENDPOINT.
		"an instance": func(*cloud.AWS) string { return "AWS_EC2_METADATA_DISABLED=false" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newAWSProject(t)
			asked := p.ExpectMetadata()
			p = p.with(variable(p.AWS))
			p.apply("aws", p.awsRoot(inIreland))
			p.wantGranted("eks", cloud.RoleARN("machine"))
			wantOnlyThePlanToAskForMetadata(t, p, "eks", asked)
		})
	}
}

func TestCloudAWSSettingsThatAreEasyToMisread(t *testing.T) {
	rig.OnlyIfCloud(t)
	t.Parallel()
	p, user, role := newAWSProject(t, "default", "dev"), cloud.UserARN, cloud.RoleARN
	p.Write("~/work/credentials", p.AWS.Keys(user("work")).Profile("default"))
	p.Write("~/.aws/config", "[default]\nregion = eu-north-1\n[profile web]\nrole_arn = "+role("web")+
		"\nweb_identity_token_file = "+p.Write("~/subject", "pipeline")+"\nrole_session_name = ci\n")
	cases := map[string]aliasCase{
		"variable_in_a_path": {`shared_credentials_files = ["$HOME/work/credentials"]`, user("work")},
		"last_file_wins":     {`shared_credentials_files = ["~/.aws/credentials", "~/work/credentials"]`, user("work")},
		"keys_and_a_profile": {inIreland + keySettings(p.AWS.Keys(user("keys"))) + `profile = "dev"`, user("keys")},
		"empty":              {"profile = \"\"\nshared_credentials_files = []\nassume_role { role_arn = null }", user("default")},
		"dynamic":            {"dynamic \"assume_role\" {\nfor_each = [" + rig.JSON(role("deployer")) + "]\ncontent { role_arn = assume_role.value }\n}", role("deployer")},
		"web_profile":        {inIreland + `profile = "web"`, role("web")},
	}
	p.apply("aws", p.awsAliases(cases))
	p.wantAliases(eitherWay, cases)
}
