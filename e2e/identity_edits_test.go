package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/unwilt/unwilt/internal/rig"
)

// There is one kubectl at a time: it reads before it locks, so two would undo each other without any unwilt.
func TestKubectlConfigEditsThatRaceTheServiceAreKept(t *testing.T) {
	t.Parallel()
	s, cluster, token := rig.New(t), rig.SharedCluster(t), rig.NewClient(t).Mint(rig.Token{})
	fronts := []*rig.Front{cluster.Front(t, "even"), cluster.Front(t, "odd")}
	source := func(n int) string {
		return strings.Replace(fronts[n%2].Kubeconfig("dev", "token: "+token), "contexts:\n",
			"contexts:\n  - {name: other, context: {cluster: dev, user: dev}}\n", 1)
	}
	s.Write(homeKubeconfig, source(0))
	live := writeLiveKubeconfig(s)
	service, shell := s.Watch(), s.With("KUBECONFIG="+live)
	read := func() *api.Config {
		config, err := clientcmd.LoadFromFile(live)
		if err != nil {
			t.Fatal(err)
		}
		return config
	}

	// Each change of the source's cluster has the service write the live file.
	ctx, stop := context.WithCancel(t.Context())
	var changing sync.WaitGroup
	defer changing.Wait()
	defer stop()
	changes := 0
	changing.Go(func() {
		for next := s.Path("~/next"); ctx.Err() == nil; {
			changes++
			if err := cmp.Or(os.WriteFile(next, []byte(source(changes)), 0o600), os.Rename(next, s.Path(homeKubeconfig))); err != nil {
				t.Error(err)
				return
			}
			_ = s.Command("unwilt", "status", "--wait").Run() // its exit code is the verdict
		}
	})

	// want has what the edits so far have set, and got reads the same from the file.
	want := map[string]string{"current": "dev"}
	got := func(config *api.Config) map[string]string {
		values := map[string]string{"current": config.CurrentContext}
		for name, context := range config.Contexts {
			values["context "+name] = context.Namespace
		}
		for name, user := range config.AuthInfos {
			values["user "+name] = user.Token
		}
		return values
	}
	lost := 0
	check := func() (server string) {
		config := read()
		values := got(config)
		for name, value := range want {
			if values[name] != value {
				lost++
				t.Errorf("%s was set to %q, and is %q", name, value, values[name])
				delete(want, name)
			}
		}
		return cmp.Or(config.Clusters["dev"], &api.Cluster{}).Server
	}
	edits, locked, rewrites, server := rig.Rounds(60, 1000), 0, 0, fronts[0].Server
	for i := 0; i-locked < edits; i++ {
		mine := fmt.Sprint("mine-", i)
		next := map[string]string{"dev": "other"}[want["current"]]
		edit := []struct{ line, name, value string }{
			{"set-context dev --namespace " + mine, "context dev", mine},
			{"set-context " + mine + " --cluster dev --user dev --namespace " + mine, "context " + mine, mine},
			{"use-context " + cmp.Or(next, "dev"), "current", cmp.Or(next, "dev")},
			{"set-credentials " + mine + " --token " + mine, "user " + mine, mine},
		}[i%4]
		if result := shell.Kubectl(strings.Fields("config " + edit.line)...); failedOnLock(result) && locked < 10*edits {
			locked++
		} else {
			result.OK()
			want[edit.name] = edit.value
		}
		if now := check(); now != server {
			rewrites, server = rewrites+1, now
		}
	}
	stop()
	changing.Wait()
	service.Settled()
	check()
	t.Logf("%d edits, %d lost; %d more failed on the lock; the source changed %d times, and %d rewrites were seen",
		edits, lost, locked, changes, rewrites)
	if rewrites == 0 {
		t.Error("the service never wrote between two edits, so this shows nothing")
	}

	// kubectl may have put an old cluster back, which must not pass for the person's own.
	for _, n := range []int{changes, changes + 1} {
		s.Write(homeKubeconfig, source(n))
		service.Settled()
		if answer := askKubectl(shell); answer.User != rig.DefaultSubject || answer.cluster() != fronts[n%2].Name {
			t.Errorf("the source has cluster %s, and kubectl %s", fronts[n%2].Name, answer)
		}
	}
}
