package fakegarden

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// server is `garden serve`. It keeps one instance for each environment, however old the status file gets, until
// a reload or an edit of a config file. Neither resolves anything: the next deploy does.
type server struct {
	dir   string
	flags Choice
	log   logFile

	mu        sync.Mutex
	instances map[string]*servedInstance
}

type servedInstance struct {
	// configTimes are the modification times of the config files that it was loaded from.
	configTimes map[string]time.Time

	mu sync.Mutex
	instance
}

func serve(dir string, port int, flags Choice) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	key, url := rand.Text(), fmt.Sprintf("http://localhost:%d", listener.Addr().(*net.TCPAddr).Port)
	if err := list(os.Getenv("HOME"), "serve", os.Getpid(), url, key); err != nil {
		return err
	}
	s := &server{dir: dir, flags: flags, log: newLogFile(dir, "serve"), instances: map[string]*servedInstance{}}
	return http.Serve(listener, commands{"reload": s.reload, "deploy": s.deploy}.handler(key))
}

func (s *server) reload(*http.Request, request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.instances)
	fmt.Println("Command 'reload' completed successfully")
	return nil
}

func (s *server) deploy(_ *http.Request, body request) error {
	// As in `garden serve`, only the request's own --var counts.
	words := strings.Fields(body.Command)
	choice := Choice{Environment: cmp.Or(body.Environment, s.flags.Environment)}
	for i, word := range words[:len(words)-1] {
		if word == "--var" {
			choice.Variables = append(choice.Variables, words[i+1])
		}
	}
	served, err := s.instanceFor(choice)
	if err != nil {
		return err
	}
	served.mu.Lock()
	defer served.mu.Unlock()
	return served.deploy(words[len(words)-1], s.log)
}

func (s *server) instanceFor(choice Choice) (*servedInstance, error) {
	environment, err := Load(s.dir, choice, os.Environ())
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := environment.Namespace + "." + environment.Name + " " + strings.Join(choice.Variables, ",")
	if s.instances[key] == nil || s.instances[key].configChanged() {
		s.instances[key] = &servedInstance{
			configTimes: configTimes(environment.Root), instance: instance{Environment: environment},
		}
	}
	return s.instances[key], nil
}

// configChanged does not see a new file, since Garden watches only those that it has read.
func (i *servedInstance) configChanged() bool {
	for path, loaded := range i.configTimes {
		info, err := os.Stat(path)
		if err != nil || !info.ModTime().Equal(loaded) {
			return true
		}
	}
	return false
}

func configTimes(root string) map[string]time.Time {
	times := map[string]time.Time{}
	// A file that cannot be read goes unwatched.
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		if !configName.MatchString(filepath.Base(path)) {
			return nil
		}
		info, err := os.Stat(path)
		if err == nil {
			times[path] = info.ModTime()
		}
		return nil
	})
	return times
}
