package terraform

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/tfcode"
)

func TestAProvidersSettingIsWhatAPlanWouldHave(t *testing.T) {
	const byVariable = "variable \"p\" { default = \"default\" }\nprovider \"aws\" { profile = var.p }\n"
	profile := func(value string) string { return "provider \"aws\" { profile = " + value + " }\n" }
	var laughs strings.Builder
	laughs.WriteString("locals {\n  l0 = \"ha\"\n")
	for i := range 18 {
		fmt.Fprintf(&laughs, "  l%d = \"%s\"\n", i+1, strings.Repeat(fmt.Sprintf("${local.l%d}", i), 10))
	}
	type files map[string]string
	for name, c := range map[string]struct {
		files   files
		environ []string
		garden  string
		want    string
	}{
		"no block":      {want: ""},
		"null":          {files: files{"main.tf": profile("null")}, want: ""},
		"a template":    {files: files{"main.tf": profile(`"${local.a}-${terraform.workspace}"`) + `locals { a = true ? "x" : "y" }`}, want: "x-default"},
		"a map's value": {files: files{"main.tf": profile(`local.m["default"]`) + `locals { m = { default = "x" } }`}, want: "x"},
		"JSON":          {files: files{"main.tf.json": `{"provider": {"aws": {"profile": "x"}}}`}, want: "x"},
		"an override":   {files: files{"main.tf": profile(`"x"`), "override.tf": profile(`"y"`)}, want: "y"},
		"a default":     {files: files{"main.tf": byVariable}, want: "default"},
		"the shell":     {files: files{"main.tf": byVariable}, environ: []string{"TF_VAR_p=shell"}, want: "shell"},
		"tfvars beat the shell": {
			files: files{"main.tf": byVariable, "terraform.tfvars": `p = "file"`}, environ: []string{"TF_VAR_p=shell"}, want: "file",
		},
		"flags beat tfvars": {
			files: files{"main.tf": byVariable, "a.auto.tfvars": `p = "file"`}, environ: []string{"TF_CLI_ARGS_plan=-var p=flag"}, want: "flag",
		},
		"Garden beats flags": {
			files: files{"main.tf": byVariable}, environ: []string{"TF_CLI_ARGS=-var p=flag"}, garden: `{"p": "garden"}`, want: "garden",
		},
		"a variable with no value":    {files: files{"main.tf": profile("var.p") + `variable "p" {}`}, want: "unknown"},
		"a resource":                  {files: files{"main.tf": profile("a.b.c")}, want: "unknown"},
		"a function":                  {files: files{"main.tf": profile(`lower("X")`)}, want: "unknown"},
		"a local that is itself":      {files: files{"main.tf": profile("local.a") + "locals { a = local.a }"}, want: "unknown"},
		"a local that grows for ever": {files: files{"main.tf": profile("local.l18") + laughs.String() + "}"}, want: "unknown"},
		"Terragrunt":                  {files: files{"main.tf": profile(`"x"`), "terragrunt.hcl": ""}, want: "not read"},
		"another name for it": {
			files: files{"main.tf": "terraform {\n required_providers {\n amazon = { source = \"hashicorp/aws\" }\n}\n}"}, want: "not read",
		},
		"another file is broken":        {files: files{"main.tf": profile(`"x"`), "new.tf": "resource {"}, want: "x"},
		"and may have the block":        {files: files{"new.tf": profile(`"x"`) + "resource {"}, want: "damaged"},
		"or the variable":               {files: files{"main.tf": profile("var.p"), "new.tf": "resource {"}, want: "damaged"},
		"a file of variables is broken": {files: files{"main.tf": byVariable, "terraform.tfvars": "p ="}, want: "damaged"},
		"as Windows saves it":           {files: files{"main.tf": "\uFEFF" + strings.ReplaceAll(byVariable, "\n", "\r\n")}, want: "default"},
	} {
		dir := t.TempDir()
		for name, text := range c.files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		root := Root{Folder: Inspect(dir, func(string) string { return "" }), Workspace: DefaultWorkspace}
		root.Garden.JSON = secret.New(c.garden)
		found, err := root.ReadProviders([]string{"aws"}, c.environ)
		got := found["aws"].Text("profile")
		switch {
		case errors.Is(err, tfcode.ErrDamaged):
			got = "damaged"
		case found["aws"] == nil:
			got = "not read"
		case found["aws"]["profile"].Unknown:
			got = "unknown"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhichProviderOfTheRootStateNames(t *testing.T) {
	for address, want := range map[string]string{
		`provider["example.test/hashicorp/google-beta"]`:        "google-beta",
		`provider["example.test/hashicorp/aws"].eu`:             "aws.eu",
		`provider["example.test/hashicorp/aws"].each["eu"]`:     "",
		`module.auth.provider["example.test/hashicorp/google"]`: "",
		`provider["example.test/someone/google"]`:               "",
	} {
		if got := providerIn(address); got != want {
			t.Errorf("%s: got %q", address, got)
		}
	}
}
