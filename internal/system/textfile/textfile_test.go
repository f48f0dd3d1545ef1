package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestReadRefusesWhatIsNotASmallRegularFile(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(
		syscall.Mkfifo(at("fifo"), 0o600), os.Symlink("loop", at("loop")), os.WriteFile(at("big"), make([]byte, MiB+1), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"fifo": "named pipe", "loop": "symbolic links", "big": "limit of 1 MiB", ".": "folder"} {
		if _, err := Read(at(name), MiB); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), dir) {
			t.Errorf("%s: got %v, want %q and no path", name, err, want)
		}
	}
	if _, err := Read(at("absent"), MiB); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestEveryEncodingComesBackAsItWas(t *testing.T) {
	text := []byte("name: 東京 🌱\r\n")
	for _, e := range []Encoding{UTF8, UTF8BOM, UTF16LE, UTF16BE} {
		data, _ := e.Encode(text)
		if got, found := Decode(data), EncodingOf(data); found != e || !bytes.Equal(got, text) {
			t.Errorf("encoding %d came back as %d, %q", e, found, got)
		}
	}
}

func TestYAMLDocumentsRefusesWhatWouldNotFitInMemory(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x]\n")
	for i := 1; i < 40; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	for name, text := range map[string]string{
		"an alias bomb": bomb.String(), "a cycle": "a: &a [*a]", "deep nesting": strings.Repeat("[", 300) + strings.Repeat("]", 300),
	} {
		if _, err := YAMLDocuments([]byte(text)); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if _, err := YAMLDocuments([]byte("token: *hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("an unknown alias gave %v", err)
	}
}
