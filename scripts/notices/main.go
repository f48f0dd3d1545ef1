// Command notices prints the licence and notice files of all the code that is linked into a program.
//
//	go run ./scripts/notices PACKAGE OS/ARCH...
//
// It fails if a module has no licence file. It asks nothing of the network that a build would not.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const preface = `unwilt includes the software below, unchanged.
Each part is under its own licence, whose text follows its name.
Its source is at the address given, and "go mod download MODULE@VERSION" fetches it.
`

var (
	licenceName = regexp.MustCompile(`(?i)^(un)?licen[cs]e|^copying|-licen[cs]e`)
	noticeName  = regexp.MustCompile(`(?i)^(notice|patents|copyright)`)
)

// listed is a package as `go list` describes it.
type listed struct {
	Dir    string
	Module *module // nil in the standard library
}

type module struct {
	Path, Version, Dir string
	Main               bool
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: notices PACKAGE OS/ARCH...")
	}
	text, err := notices(".", os.Args[1], os.Args[2:])
	if err != nil {
		log.Fatal(err)
	}
	if _, err := os.Stdout.WriteString(text); err != nil {
		log.Fatal(err)
	}
}

func notices(dir, program string, platforms []string) (string, error) {
	folders := map[module][]string{}
	for _, platform := range platforms {
		packages, err := linked(dir, program, platform)
		if err != nil {
			return "", err
		}
		for _, p := range packages {
			if p.Module != nil && !p.Module.Main {
				folders[*p.Module] = append(folders[*p.Module], foldersUpTo(p.Dir, p.Module.Dir)...)
			}
		}
	}
	var text strings.Builder
	text.WriteString(preface)
	standard, err := standardLibrary()
	if err != nil {
		return "", err
	}
	text.WriteString(standard)
	byPath := func(a, b module) int { return strings.Compare(a.Path, b.Path) }
	for _, m := range slices.SortedFunc(maps.Keys(folders), byPath) {
		terms, err := readTerms(m.Dir, folders[m])
		if err != nil {
			return "", fmt.Errorf("%s: %w", m.Path, err)
		}
		text.WriteString(heading(m.Path+" "+m.Version, "https://pkg.go.dev/"+m.Path+"@"+m.Version))
		text.WriteString(terms)
	}
	return text.String(), nil
}

func linked(dir, program, platform string) ([]listed, error) {
	system, arch, _ := strings.Cut(platform, "/")
	cmd := exec.Command("go", "list", "-deps", "-json=Dir,Module", program)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("list the packages for %s: %w", platform, err)
	}
	var packages []listed
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	return packages, nil
}

// foldersUpTo lists where a package's terms may be: code copied into a module keeps its licence beside it.
func foldersUpTo(dir, top string) []string {
	folders := []string{top}
	for ; len(dir) > len(top); dir = filepath.Dir(dir) {
		folders = append(folders, dir)
	}
	return folders
}

// standardLibrary gives Go's own terms. Homebrew keeps them one folder up, and Debian among its documents.
func standardLibrary() (string, error) {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("find Go's folder: %w", err)
	}
	root := strings.TrimSpace(string(out))
	debian := filepath.Join("/usr/share/doc", strings.Replace(filepath.Base(root), "go-", "golang-", 1)+"-go")
	for _, dir := range []string{root, filepath.Dir(root), debian} {
		if terms, err := readTerms(dir, []string{dir}); err == nil {
			return heading("The Go standard library "+runtime.Version(), "https://go.dev/dl/") + terms, nil
		}
	}
	return "", fmt.Errorf("%s has no licence file", root)
}

func heading(name, source string) string {
	return fmt.Sprintf("\n%s\n%s\nSource: %s\n", strings.Repeat("=", 80), name, source)
}

// readTerms joins the licence and notice files in folders, each under its path from top.
func readTerms(top string, folders []string) (string, error) {
	var text strings.Builder
	licensed := false
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return "", err
		}
		for _, entry := range entries {
			name := entry.Name()
			isLicence := licenceName.MatchString(name) || name == "copyright"
			if entry.IsDir() || filepath.Ext(name) == ".go" || !isLicence && !noticeName.MatchString(name) {
				continue
			}
			path := filepath.Join(folder, name)
			content, err := os.ReadFile(path)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&text, "\n--- %s\n\n%s\n", strings.TrimPrefix(path, top+"/"), bytes.TrimRight(content, "\r\n"))
			licensed = licensed || isLicence
		}
	}
	if !licensed {
		return "", errors.New("there is no licence file")
	}
	return text.String(), nil
}
