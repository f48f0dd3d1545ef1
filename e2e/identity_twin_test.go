package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/rig"
)

const identitySteps = 25

// identityGame plays one random history of three shells in two projects. After every step, kubectl and Garden's client
// must reach the cluster and be the user that kubectl does and is on the source files.
//
// They may be refused instead in three cases, each with its reason: an entry that they read has changed, and unwilt has
// not been waited for; the gateway has not been told to accept a move; Garden's file is of another shell's sources.
type identityGame struct {
	*identityWorld
	seed    uint64
	random  *rand.Rand
	gateway bool
	shells  []*identityShell
	history []string
	// touched is the context that the last step bears on most, if any.
	touched string
	// counts are of what the game is there to try.
	counts map[string]int
}

// newIdentityGame takes turns, by the seed, at the gateway and at settings that put more contexts in use.
func newIdentityGame(t *testing.T, seed uint64, servers [2]*rig.Cluster) *identityGame {
	t.Helper()
	g := &identityGame{seed: seed, random: rand.New(rand.NewPCG(seed, 0)), gateway: seed&1 != 0, counts: map[string]int{}}
	g.identityWorld = newIdentityWorld(t, servers, g.gateway, seed&2 != 0)
	for i, profile := range []string{"admin", "viewer", ""} {
		g.shells = append(g.shells, &identityShell{
			name: fmt.Sprint("shell ", i+1), profile: profile, project: g.projects[i%2], sources: oneOf(g, identitySourceLists...),
		})
	}
	return g
}

func oneOf[T any](g *identityGame, values ...T) T { return values[g.random.IntN(len(values))] }

// keyOf returns "" for an empty map.
func keyOf[T any](g *identityGame, entries map[string]T) string {
	if len(entries) == 0 {
		return ""
	}
	return oneOf(g, slices.Sorted(maps.Keys(entries))...)
}

func (g *identityGame) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func (g *identityGame) note(format string, args ...any) {
	g.history = append(g.history, fmt.Sprintf(format, args...))
}

func (g *identityGame) play() {
	for _, sh := range g.shells[:2] {
		g.note("%s: unwilt up", sh)
		g.in(sh).Unwilt("up", "--listen", "127.0.0.1:0").OK()
	}
	for _, sh := range g.shells {
		g.export(sh)
	}
	for i := range uint64(identitySteps) {
		// A race decides whether a client is refused, and so how many numbers a step draws. The next must not depend on that.
		g.random = rand.New(rand.NewPCG(g.seed, i+1))
		sh := oneOf(g, g.shells...)
		g.note("step %d", i+1)
		g.touched = ""
		g.step(sh)
		if g.oneIn(4) {
			sh = oneOf(g, g.shells...)
		}
		g.tryClients(sh)
	}
	for file, content := range g.written {
		if g.Read(file) != content {
			g.t.Errorf("%s was changed, so the oracle cannot be trusted", file)
		}
	}
}

func (g *identityGame) step(sh *identityShell) {
	oneOf(g,
		g.changeProject, g.changeProject, g.changeKubeconfig, g.changeKubeconfig, g.changeProfile, g.changeProfile,
		g.useContext, g.useContext, g.useContextInSource, g.editSource, g.editSource, g.editSource, g.deleteSource,
		g.rebuild, g.rebuild, g.restart, g.stop, g.export,
	)(sh)
}

// askForLive runs `unwilt kubeconfig`. It returns nil if there is rightly nothing to write.
func (g *identityGame) askForLive(sh *identityShell, s *rig.Sandbox, flags ...string) *identityLive {
	p := sh.project
	l := p.lives[slices.IndexFunc(p.lives, func(l *identityLive) bool { return slices.Equal(l.sources, sh.sources) })]
	g.note("  %s: unwilt kubeconfig %s", sh, strings.Join(flags, " "))
	config, result := g.merged(l.files()...), s.Unwilt(append([]string{"kubeconfig"}, flags...)...)
	if len(config.Contexts) == 0 && result.Code != 0 && result.Stderr != "" {
		return nil
	}
	path := strings.TrimSpace(result.OK().Stdout)
	for _, other := range p.lives {
		if other.path != "" && (other == l) != (other.path == path) {
			g.t.Fatalf("it gives %s for %s, and gave %s for %s", path, l, other.path, other)
		}
	}
	if l.path == "" {
		l.path, l.current = path, p.ownContext
		if l.current == "" {
			g.startAtCallersContext(sh, l, config)
		}
	}
	p.last = l
	clear(l.unsettled)
	if slices.Contains(flags, "--yes") {
		for name, place := range g.placesOf(config) {
			l.accepted[name] = place
			delete(l.moved, name)
		}
		for _, other := range p.lives {
			clear(other.held)
		}
	}
	return l
}

func (g *identityGame) startAtCallersContext(sh *identityShell, l *identityLive, config *api.Config) {
	l.current = config.CurrentContext
	if sh.live != nil {
		l.current = sh.live.current
	}
	if config.Contexts[l.current] != nil && (sh.live == nil || l.current != sh.live.project.ownContext) {
		return
	}
	// The caller's is none of these sources', so nothing says where the file starts. The person chooses.
	l.current = cmp.Or(keyOf(g, config.Contexts), "dev")
	g.note("  kubectl config set current-context %s", l.current)
	g.editLive(g.With("KUBECONFIG="+l.path), "set", "current-context", l.current).OK()
}

// editLive waits for kubectl's lock, which kubectl itself does not.
func (g *identityGame) editLive(s *rig.Sandbox, args ...string) (result rig.Result) {
	rig.Eventually(g.t, "the live file's lock", func() bool {
		result = s.Kubectl(append([]string{"config"}, args...)...)
		return !failedOnLock(result)
	})
	return result
}

func failedOnLock(r rig.Result) bool {
	return r.Code != 0 && strings.Contains(r.Stderr, ".lock: file exists")
}

func (g *identityGame) export(sh *identityShell) {
	if l := g.askForLive(sh, g.in(sh)); l != nil {
		g.note("  and export it")
		sh.live = l
	}
}

func (g *identityGame) changeProject(sh *identityShell) {
	sh.project = g.projects[1-slices.Index(g.projects, sh.project)]
	g.note("  %s: cd %s", sh.name, sh.project.name)
	if !g.oneIn(4) {
		g.export(sh)
	}
}

func (g *identityGame) changeKubeconfig(sh *identityShell) {
	sh.live, sh.sources = nil, oneOf(g, identitySourceLists...)
	g.note("  %s: KUBECONFIG=%s", sh.name, sh.sources)
	if !g.oneIn(4) {
		g.export(sh)
	}
}

func (g *identityGame) changeProfile(sh *identityShell) {
	sh.profile = oneOf(g, slices.DeleteFunc([]string{"admin", "viewer", ""}, func(p string) bool { return p == sh.profile })...)
	g.note("  %s: AWS_PROFILE=%s", sh.name, sh.profile)
	g.touchAPlugin(sh)
}

// touchAPlugin is for the steps that change which variables a client or the service has.
func (g *identityGame) touchAPlugin(sh *identityShell) {
	config := g.merged(sh.files()...)
	maps.DeleteFunc(config.Contexts, func(_ string, context *api.Context) bool {
		user := config.AuthInfos[context.AuthInfo]
		return user == nil || user.Exec == nil
	})
	g.touched = keyOf(g, config.Contexts)
}

func (g *identityGame) useContext(sh *identityShell) {
	if sh.live == nil {
		g.export(sh)
	}
	name := keyOf(g, g.merged(sh.files()...).Contexts)
	if sh.live == nil || name == "" {
		return
	}
	g.note("  %s: kubectl config use-context %s", sh, name)
	if result := g.editLive(g.in(sh), "use-context", name); result.Code == 0 || !sh.live.unsettled["context "+name] {
		result.OK()
		sh.live.current = name
	}
}

func (g *identityGame) useContextInSource(sh *identityShell) {
	file := oneOf(g, sh.sources...)
	if name := keyOf(g, g.merged(file).Contexts); name != "" {
		g.note("  kubectl --kubeconfig %s config use-context %s", file, name)
		g.Kubectl("--kubeconfig", g.Path(file), "config", "use-context", name).OK()
		g.written[file] = g.Read(file)
	}
}

// editSource mostly takes the context that the shell is at. Only rebuild changes kind-dev.
func (g *identityGame) editSource(sh *identityShell) {
	file := oneOf(g, sh.sources...)
	initial, err := clientcmd.Load([]byte(g.initial[file]))
	g.must(err)
	if !g.Exists(file) {
		g.note("  %s comes back as it first was", file)
		g.saveEdit(file, initial)
		return
	}
	config := g.merged(file)
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(initial.Contexts)), func(name string) bool { return name == "kind-dev" })
	name := oneOf(g, names...)
	if sh.live != nil && slices.Contains(names, sh.live.current) && !g.oneIn(3) {
		name = sh.live.current
	}
	context := config.Contexts[name]
	switch edit := oneOf(g, "token", "user", "cluster", "server", "server", "delete", "add"); {
	case context == nil:
		g.note("  %s: context %s comes back", file, name)
		config.Contexts[name] = initial.Contexts[name]
	case edit == "token":
		g.note("  %s: user %s gets someone else's token", file, context.AuthInfo)
		config.AuthInfos[context.AuthInfo] = g.tokenUser(context.AuthInfo)
	case edit == "user":
		context.AuthInfo = keyOf(g, config.AuthInfos)
		g.note("  %s: context %s gets user %s", file, name, context.AuthInfo)
	case edit == "cluster":
		context.Cluster = g.numbered("other")
		config.Clusters[context.Cluster] = g.newCluster("other", "")
		g.note("  %s: context %s gets the new cluster %s", file, name, context.Cluster)
	case edit == "server":
		g.note("  %s: cluster %s gets another cluster's server and CA", file, context.Cluster)
		config.Clusters[context.Cluster] = g.newCluster(context.Cluster, "")
	case edit == "delete":
		g.note("  %s: context %s is deleted", file, name)
		delete(config.Contexts, name)
	default:
		name = g.numbered("new")
		g.note("  %s: context %s is added, with its cluster and user", file, name)
		config.Clusters[name], config.AuthInfos[name] = g.newCluster("new", ""), g.tokenUser("new")
		config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
	}
	g.touched = name
	g.saveEdit(file, config)
}

func (g *identityGame) saveEdit(file string, config *api.Config) {
	g.save(file, config, g.oneIn(2))
	g.noteEdit()
}

// deleteSource leaves at most one missing, or few clients would get anywhere.
func (g *identityGame) deleteSource(sh *identityShell) {
	for _, file := range identitySources {
		if !g.Exists(file) {
			g.editSource(&identityShell{sources: []string{file}})
			return
		}
	}
	file := oneOf(g, sh.sources...)
	g.note("  %s is deleted", file)
	g.touched = keyOf(g, g.merged(file).Contexts)
	g.Remove(file)
	delete(g.written, file)
	g.noteEdit()
}

func (g *identityGame) rebuild(sh *identityShell) {
	if slices.Contains(sh.sources, devFile) && g.Exists(devFile) && !g.oneIn(3) {
		g.note("  kind-dev is made again")
		g.touched = "kind-dev"
		config := g.merged(devFile)
		config.Clusters["kind-dev"] = g.newCluster("kind", g.lineages[config.Clusters["kind-dev"].Server])
		config.AuthInfos["kind-dev"] = g.certificateUser("kind")
		g.saveEdit(devFile, config)
		return
	}
	lineage := g.lineages[g.merged("kubeconfig.yaml").Clusters["app"].Server]
	if g.oneIn(4) {
		g.note("  shop's state and kubeconfig are swapped for another lineage's")
		lineage = ""
	} else {
		g.note("  an apply replaces shop's cluster")
	}
	g.touched = "app"
	g.render(g.newCluster("app", lineage))
	g.noteEdit()
}

func (g *identityGame) restart(sh *identityShell) {
	g.note("  %s: unwilt restart", sh)
	g.in(sh).Unwilt("restart").OK()
	g.touchAPlugin(sh)
}

func (g *identityGame) stop(sh *identityShell) {
	commands := oneOf(g, nil, []string{"watch"}, []string{"supervise", "watch"})
	if commands == nil {
		g.note("  %s: unwilt down", sh)
		g.in(sh).Unwilt("down").OK()
	}
	for _, command := range commands {
		for pid, line := range g.Processes() {
			if strings.Contains(line, "/unwilt "+command) && strings.Contains(line, sh.project.dir) {
				g.note("  kill -9 %s's unwilt %s", sh.project.name, command)
				g.counts["kills"]++
				g.must(syscall.Kill(pid, syscall.SIGKILL))
				rig.Eventually(g.t, "the end of "+command, func() bool { return g.Processes()[pid] == "" })
			}
		}
	}
}

// settle waits for a project's service, and reports whether there is one.
func (g *identityGame) settle(sh *identityShell, p *identityProject) bool {
	running := g.in(sh).In(p.dir).Report("status", "--wait").Dashboard != ""
	g.note("  %s: unwilt status --wait for %s; the service runs: %t", sh.name, p.name, running)
	if running {
		for _, l := range p.lives {
			clear(l.unsettled)
		}
	}
	return running
}

// identityTry is one run of a client, and what it is compared with.
type identityTry struct {
	client string
	run    func() identityAnswer
	// files and choice are the oracle's. The client reads file, which is of live.
	files  []string
	choice identityChoice
	file   string
	live   *identityLive
	// foreign says that file is of other sources than the shell's.
	foreign bool
}

func (g *identityGame) tryClients(sh *identityShell) {
	if sh.live == nil || g.oneIn(6) || sh.project.gardenFile == "" && sh.project.last != sh.live && g.oneIn(3) {
		g.tryGarden(sh)
	}
	l := sh.live
	if l == nil {
		return
	}
	if len(l.unsettled) > 0 && g.oneIn(3) {
		g.settle(sh, l.project)
	}
	var given identityChoice
	config := g.merged(l.files()...)
	if g.touched != "" && g.touched != l.current && !g.oneIn(4) {
		given.context = g.touched
	} else if g.touched == "" && g.oneIn(3) {
		given.context = keyOf(g, config.Contexts)
	}
	try := identityTry{files: l.files(), choice: identityChoice{context: cmp.Or(given.context, l.current)}, file: l.path, live: l}
	garden := try
	garden.client = "Garden's client " + strings.Join(given.flags(), " ")
	garden.run = func() identityAnswer { return g.garden.ask(g.in(sh).Env, sh.project.dir, l.path, given.context) }

	flagged := given
	if config.Contexts[try.choice.context] != nil {
		if g.oneIn(4) {
			flagged.user = keyOf(g, config.AuthInfos)
		}
		if g.oneIn(8) {
			flagged.cluster = keyOf(g, config.Clusters)
		}
	}
	try.choice.user, try.choice.cluster = flagged.user, flagged.cluster
	try.client = "kubectl " + strings.Join(flagged.flags(), " ")
	try.run = func() identityAnswer { return askKubectl(g.in(sh), flagged.flags()...) }

	// Either may be the one that meets a change first, or starts the service.
	tries := oneOf(g, []identityTry{try, garden}, []identityTry{garden, try})
	mended := g.judge(sh, tries[0])
	if cure := cmp.Or(g.judge(sh, tries[1]), mended); cure != "" && g.oneIn(2) {
		g.cure(sh, cure)
		g.judge(sh, tries[0])
		g.judge(sh, tries[1])
	}
}

// tryGarden is a Garden command under UNWILT_KUBECONFIG. With its provider's status cached, it runs no preInit.
func (g *identityGame) tryGarden(sh *identityShell) {
	p := sh.project
	s := g.in(sh).With("UNWILT_KUBECONFIG=" + p.last.path)
	if g.oneIn(2) {
		g.askForLive(sh, s, "--keep-clusters")
	}
	try := identityTry{
		client: "Garden in " + p.name, files: []string{p.gardenFile}, choice: identityChoice{context: p.gardenContext},
		file: filepath.Join(p.dir, environmentKubeconfig), live: p.last,
	}
	if p.gardenFile == "" {
		try.files, try.foreign = sh.files(), !slices.Equal(sh.sources, p.last.sources)
	}
	try.run = func() identityAnswer { return g.garden.ask(s.Env, p.dir, try.file, p.gardenContext) }
	g.judge(sh, try)
}

const cureWait, cureAccept = "wait", "accept"

// cure does what a person would about a refusal, from the live file's own project.
func (g *identityGame) cure(sh *identityShell, cure string) {
	there := *sh
	there.project = sh.live.project
	if cure == cureAccept {
		g.askForLive(&there, g.in(&there), "--yes")
	} else if !g.settle(sh, there.project) {
		g.askForLive(&there, g.in(&there))
	}
}

// missingEntry is what kubectl and Garden's client say of a name, or a file, that is not there.
var missingEntry = regexp.MustCompile(`does not exist|was not found|no server found|No active cluster|ENOENT.*\.kubeconfig`)

// judge runs a client, and returns the cure if it was refused for a good reason.
func (g *identityGame) judge(sh *identityShell, try identityTry) (cure string) {
	l, choice, config := try.live, try.choice, g.merged(try.live.files()...)
	got, want := try.run(), g.oracle(sh, try.files, choice)
	g.note("  %s: %s %s", sh, try.client, got)
	fail := func(what string) {
		g.t.Fatalf("%s.\n%s\n%s %s\nOn %s, kubectl %s %s", what, sh, try.client, got, try.files, choice.flags(), want)
	}
	unsettled := slices.ContainsFunc(choice.entries(config), func(name string) bool { return l.unsettled[name] })
	moved := g.gateway && (l.moved[choice.context] || choice.cluster != "" && len(l.moved) > 0)
	switch missing := missingEntry.MatchString(got.Said); {
	case got.User != "" && want.User == "":
		fail("It gets through where it would not without unwilt")
	case want.User != "" && got.cluster() != "" && got.cluster() != want.cluster():
		fail("It reaches another cluster")
	case got.User != "" && got.User != want.User:
		fail("It is another user")
	case got.User != "":
		g.counts["served"+map[string]string{"aws": " by the AWS CLI", "sso": " by another plugin"}[got.User[:3]]]++
		if !try.foreign && choice.cluster == "" && !g.mayHaveArrived(try, config) {
			fail("It follows a move that nobody has accepted")
		}
	case want.User == "":
		g.counts["fails without unwilt too"]++
	case try.foreign && (missing || strings.Contains(got.Said, "KUBECONFIG")):
		g.counts["refused for other sources"]++
	case moved && strings.Contains(got.Said, "unwilt kubeconfig"):
		g.counts["refused for a move"]++
		return cureAccept
	case unsettled && (missing || g.namesUnwilt(got.Said)):
		g.counts["refused after an edit"]++
		return cureWait
	case g.gateway && g.lostAPort(sh, l.project):
		return g.judge(sh, try)
	case unsettled || moved || try.foreign:
		fail("It is refused without the reason")
	default:
		fail("It is refused, and nothing is wrong")
	}
	return ""
}

// namesUnwilt does not count a path, which client-go prints for any plugin that fails.
func (g *identityGame) namesUnwilt(said string) bool {
	return strings.Contains(regexp.MustCompile(`/\S*unwilt\S*`).ReplaceAllString(said, ""), "unwilt")
}

// mayHaveArrived reports whether a client may be where its context now leads, and notes that it has been.
func (g *identityGame) mayHaveArrived(try identityTry, config *api.Config) bool {
	name, read := try.choice.context, g.merged(try.file)
	context := cmp.Or(read.Contexts[name], &api.Context{})
	if cluster := read.Clusters[context.Cluster]; cluster == nil || g.lineages[cluster.Server] != "" {
		return true // it did not go through the gateway
	}
	g.counts["through the gateway"]++
	place := g.placesOf(config)[name]
	try.live.held[name] = cmp.Or(try.live.held[name], place)
	return try.live.held[name] == place
}

// lostAPort reports whether a parallel test took a port while the gateway did not hold it, and waits for the next.
func (g *identityGame) lostAPort(sh *identityShell, p *identityProject) (lost bool) {
	s := g.in(sh).In(p.dir)
	rig.Eventually(g.t, "the gateway to have its ports", func() bool {
		taken := slices.ContainsFunc(rig.Findings(s.Report("status", "--wait"), report.GatewayUnavailable),
			func(f report.Finding) bool { return strings.HasPrefix(f.Where, "https://") })
		lost = lost || taken
		return !taken
	})
	before := p.rehoused
	p.rehoused = len(s.Timeline(report.GatewayRehoused))
	if lost = lost || p.rehoused > before; lost {
		g.counts["ports taken"]++
	}
	return lost
}

// UNWILT_TEST_SEED is the first game's seed, and UNWILT_TEST_GAMES the number of games. Odd seeds have the gateway.
func TestClientsReachTheSameClusterAsTheSameUserAsWithoutUnwilt(t *testing.T) {
	t.Parallel()
	servers, name := [2]*rig.Cluster{rig.SharedCluster(t), rig.SecondCluster(t)}, t.Name()
	first := feedNumber(t, "UNWILT_TEST_SEED", 1)
	for seed := first; seed < first+feedNumber(t, "UNWILT_TEST_GAMES", 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := newIdentityGame(t, seed, servers)
			defer func() {
				if t.Failed() {
					t.Logf("the steps, with gateway: %t:\n%s\nTo play them again:\n"+
						"UNWILT_TEST_SEED=%d UNWILT_TEST_GAMES=1 go test ./e2e -run %s", g.gateway, strings.Join(g.history, "\n"), seed, name)
				}
			}()
			g.play()
			t.Logf("gateway: %t, %v", g.gateway, g.counts)
		})
	}
}
