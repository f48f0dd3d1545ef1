package gardenbridge

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// defaultTerraformVersion is what Garden runs when the provider has no `version`.
const defaultTerraformVersion = "1.4.6"

// TerraformBinary returns the copy of a Terraform version that Garden has downloaded for this platform, which is
// HOME/.garden/tools/terraform-1-4-6/HASH/terraform.
func TerraformBinary(home, version string) (path string, found bool) {
	if home == "" || !isVersionNumber(version) {
		return "", false
	}
	dir := filepath.Join(home, gardenDir, "tools", "terraform-"+strings.ReplaceAll(version, ".", "-"))
	// There is one folder for each platform, and several where a container shares its host's home.
	builds, _ := os.ReadDir(dir)
	for _, build := range builds {
		unfinished := strings.Contains(build.Name(), ".") // a download under way is HASH.RANDOM
		path := filepath.Join(dir, build.Name(), "terraform")
		if !unfinished && runsHere(path) {
			return path, true
		}
	}
	return "", false
}

func isVersionNumber(version string) bool {
	return version != "" && strings.Trim(version, "0123456789.") == ""
}

// runsHere reports whether path is an executable file that is not built for another system or processor.
func runsHere(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var header [20]byte
	_, _ = io.ReadFull(f, header[:]) // a shorter file is a script
	return suits(header, runtime.GOOS, runtime.GOARCH)
}

func suits(header [20]byte, system, processor string) bool {
	switch {
	case bytes.HasPrefix(header[:], []byte("\x7fELF")):
		processors := map[uint16]string{0x3E: "amd64", 0xB7: "arm64"}
		return system == "linux" && processors[binary.LittleEndian.Uint16(header[18:])] == processor
	case bytes.HasPrefix(header[:], []byte("\xcf\xfa\xed\xfe")):
		return system == "darwin" // which emulates the other processor, and Garden relies on that
	default:
		return true
	}
}
