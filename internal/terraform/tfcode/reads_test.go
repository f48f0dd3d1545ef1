package tfcode

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhichFilesCodeReads(t *testing.T) {
	const module = "variable \"policy\" {}\nlocals { a = file(\"${path.module}/own.txt\") }\noutput \"o\" { value = file(var.policy) }"
	for name, c := range map[string]struct{ code, want string }{
		"a plain path":            {`output "o" { value = yamldecode(file("list.yaml")) }`, "/list.yaml"},
		"in a nested block":       {"resource \"a\" \"b\" {\n c { d = filesha256(\"${path.root}/x/../y.zip\") }\n}", "/y.zip"},
		"through locals":          {"locals {\n dir = \"${path.cwd}/t\"\n text = templatefile(\"${local.dir}/a.tftpl\", {})\n}", "/t/a.tftpl"},
		"either branch":           {`locals { a = file(var.big ? "big.txt" : "small.txt") }`, "/big.txt /small.txt"},
		"a part that is unknown":  {`locals { a = file("env/${terraform.workspace}${each.key}.yaml") }`, "/env/*.yaml"},
		"a variable's values":     {"variable \"given\" { default = \"d.txt\" }\nlocals { a = file(var.given) }", "/d.txt /g.txt"},
		"format":                  {`locals { a = file(format("%s/p/%s.json", path.module, each.key)) }`, "/p/*.json"},
		"the home folder":         {`locals { a = file(pathexpand("~/.ssh/id.pub")) }`, "/home/.ssh/id.pub"},
		"a set, and its files":    {`locals { a = [for f in fileset(path.module, "k8s/**/*.yaml") : file("${path.module}/${f}")] }`, "/k8s/**/*.yaml"},
		"a name with a glob sign": {`locals { a = file("[a].txt") }`, `/\[a\].txt`},
		"a local module's":        {"module \"m\" {\n source = \"./m\"\n policy = \"p.json\"\n}", "/m/own.txt /p.json"},
		"a data source's":         {`data "local_file" "a" { filename = "in.txt" }`, "/in.txt"},
		"an archive's folder":     {"data \"archive_file\" \"a\" {\n source_dir = \"src\"\n output_path = \"a.zip\"\n}", "/src/** not /a.zip"},
		"what Terraform writes":   {"resource \"local_file\" \"a\" { filename = \"kc\" }\nlocals { a = file(\"kc\") }", "/kc not /kc"},
		"no path at all":          {`locals { a = file(data.a.b.path) }`, ""},
		"locals in a circle":      {"locals {\n a = \"${local.b}${local.b}\"\n b = \"${local.a}${local.a}\"\n c = file(local.a)\n}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for path, text := range map[string]string{"main.tf": c.code, "m/main.tf": module} {
				path = filepath.Join(dir, path)
				if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
					t.Fatal("cannot write", path)
				}
			}
			files := Open(dir, nil, false).Files(map[string][]string{"given": {"g.txt"}}, "/home")
			got := strings.Join(append([]string{strings.Join(files.Read, " ")}, files.Written...), " not ")
			if got = strings.ReplaceAll(got, dir, ""); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
