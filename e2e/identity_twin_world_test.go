package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/rig"
)

// The machine of the identity twin run. kubectl, Garden's Kubernetes client, the AWS CLI and two API servers are real.
// Each cluster is a rig.Front of one of those servers, and a rebuild is a new front: another port and CA. The old one
// stays up, so that a client which still goes there is seen. Terraform's state is written by hand, and the game runs
// Garden's preInit script itself.

const (
	devFile, workFile = "~/dev.yaml", "~/work.yaml"
	// Every project has one Garden environment, whose live kubeconfig this is.
	environmentKubeconfig = ".unwilt/dev.kubeconfig"
)

var (
	identitySources = []string{homeKubeconfig, devFile, workFile}
	// identitySourceLists are the values that KUBECONFIG takes. For the first it is unset.
	identitySourceLists = [][]string{
		{homeKubeconfig}, {devFile}, {workFile}, {devFile, homeKubeconfig}, {homeKubeconfig, workFile}, {workFile, devFile},
	}
)

type identityProject struct {
	name, dir string
	// own are its kubeconfigs, and ownContext their current context.
	own        []string
	ownContext string
	// Garden's provider names this context, and with no file it goes by KUBECONFIG.
	gardenFile, gardenContext string
	// lives has one for each of identitySourceLists, whether or not a shell has asked for it yet.
	lives []*identityLive
	// last is the one that a shell asked for last.
	last     *identityLive
	rehoused int
}

// identityLive is what the game knows of a live kubeconfig. Only files and current decide where a client should
// arrive. The rest says when it may be refused, and when it must be.
type identityLive struct {
	project *identityProject
	sources []string
	// path is empty until a shell has asked for it.
	path, current string

	// entries are those of its files, as of the last edit, by a name such as "user dev".
	entries map[string]string
	// unsettled has the entries that have changed since unwilt was last known to have written the file.
	unsettled map[string]bool
	// accepted is where each context led when moves were last accepted, and moved has those that have led elsewhere since.
	accepted map[string]identityPlace
	moved    map[string]bool
	// held is where the gateway has taken each context, until a person may have accepted another place.
	held map[string]identityPlace
}

// identityPlace is where a context leads. A rebuild keeps it.
type identityPlace struct{ contextFile, clusterFile, cluster, lineage string }

func (l *identityLive) files() []string { return slices.Concat(l.project.own, l.sources) }

func (l *identityLive) String() string {
	return fmt.Sprint(l.project.name, "'s live file of ", l.sources)
}

type identityShell struct {
	name, profile string
	project       *identityProject
	// KUBECONFIG is live's path, or else sources.
	live    *identityLive
	sources []string
}

// files returns what KUBECONFIG would be without unwilt.
func (sh *identityShell) files() []string {
	if sh.live != nil {
		return sh.live.files()
	}
	return sh.sources
}

func (sh *identityShell) String() string {
	kubeconfig := fmt.Sprint(sh.sources)
	if sh.live != nil {
		kubeconfig = fmt.Sprintf("%s (%s, at %q)", sh.live, filepath.Base(sh.live.path), sh.live.current)
	}
	return fmt.Sprintf("%s in %s, AWS_PROFILE=%s, KUBECONFIG=%s", sh.name, sh.project.name, sh.profile, kubeconfig)
}

type identityWorld struct {
	*rig.Sandbox
	t        *testing.T
	client   *rig.Client
	servers  [2]*rig.Cluster
	projects []*identityProject
	garden   *gardenClients

	// lineages has each front's by its address. A rebuilt cluster has that of the old one.
	lineages map[string]string
	// written is what the game last put into each kubeconfig, and initial what it began with.
	written, initial map[string]string
	serial           int
	answers          map[string]identityAnswer
}

func newIdentityWorld(t *testing.T, servers [2]*rig.Cluster, gateway, lists bool) *identityWorld {
	t.Helper()
	w := &identityWorld{
		Sandbox: rig.New(t), t: t, client: rig.NewClient(t), servers: servers,
		lineages: map[string]string{}, written: map[string]string{}, answers: map[string]identityAnswer{},
	}
	w.AWSProfiles("default", "admin", "viewer")
	for _, profile := range []string{"default", "admin", "viewer"} {
		w.Write("~/sso/"+profile, execCredential(w.client.Mint(rig.Token{Subject: "sso-" + profile})))
	}
	w.Script(filepath.Join(w.Bin, "sso-login"), `exec cat "$HOME/sso/${AWS_PROFILE:-default}"`)
	w.writeSources()
	w.initial = maps.Clone(w.written)

	shop := &identityProject{name: "shop", dir: w.Project, ownContext: "app", gardenFile: "kubeconfig.yaml", gardenContext: "app"}
	shop.own = []string{shop.gardenFile}
	w.render(w.newCluster("app", ""))
	blog := &identityProject{name: "blog", dir: filepath.Join(w.Root, "blog"), gardenContext: "dev"}
	w.projects = []*identityProject{shop, blog}
	for _, p := range w.projects {
		settings, providers := fmt.Sprintln("gateway:", gateway), ""
		if p == shop {
			providers = "- {name: terraform, initRoot: .}\n"
		}
		if lists && p == shop {
			settings += "contexts: [prod, prod-eks, dev, kind-dev, eks]\n"
		} else if lists {
			p.own, p.ownContext = []string{filepath.Join(p.dir, "cluster.yaml")}, "blog"
			w.save(p.own[0], w.oneContext("blog", w.newCluster("blog", ""), w.tokenUser("blog")), false)
			settings += "kubeconfigs: [cluster.yaml]\n"
		}
		w.Write(filepath.Join(p.dir, "unwilt.yaml"), settings)
		w.Write(filepath.Join(p.dir, "project.garden.yml"), fmt.Sprintf("%s%s- name: kubernetes\n  context: %s\n  %s\n  %s\n",
			providersHead, providers, p.gardenContext, kube.LiveSetting(p.gardenFile), kube.LivePreInit))
		for _, sources := range identitySourceLists {
			p.lives = append(p.lives, &identityLive{
				project: p, sources: sources, unsettled: map[string]bool{},
				accepted: map[string]identityPlace{}, moved: map[string]bool{}, held: map[string]identityPlace{},
			})
		}
		w.In(p.dir).DownAtCleanup()
	}
	w.noteEdit()
	w.garden = startGardenClients(t, w.Sandbox)
	return w
}

func execCredential(token string) string {
	return fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, execV1, token)
}

// writeSources gives several files the same names for different things. The user viewer has no context.
func (w *identityWorld) writeSources() {
	plugin := func(fields string) *api.AuthInfo {
		config, err := clientcmd.Load([]byte(w.servers[0].Kubeconfig("it", fields)))
		w.must(err)
		return config.AuthInfos["it"]
	}
	add := func(config *api.Config, name, cluster, user string) {
		config.Contexts[name] = &api.Context{Cluster: cluster, AuthInfo: user}
	}
	home := w.oneContext("prod", w.newCluster("prod", ""), w.tokenUser("prod"))
	home.Clusters["app"], home.Clusters["dev"] = w.newCluster("home-app", ""), w.newCluster("home-dev", "")
	home.AuthInfos["viewer"], home.AuthInfos["eks"] = w.tokenUser("home-viewer"), plugin(rig.EKSUser)
	add(home, "app", "app", "prod")
	add(home, "dev", "dev", "prod")
	add(home, "prod-eks", "prod", "eks")
	w.save(homeKubeconfig, home, false)

	dev := w.oneContext("dev", w.newCluster("dev", ""), w.tokenUser("dev"))
	dev.Clusters["kind-dev"], dev.AuthInfos["kind-dev"] = w.newCluster("kind", ""), w.certificateUser("kind")
	dev.AuthInfos["viewer"] = w.tokenUser("dev-viewer")
	add(dev, "kind-dev", "kind-dev", "kind-dev")
	w.save(devFile, dev, false)

	work := w.oneContext("eks", w.newCluster("eks", ""), plugin(rig.EKSUser))
	work.Clusters["staging"], work.AuthInfos["ci"] = w.newCluster("staging", ""), w.tokenUser("ci")
	work.AuthInfos["sso"] = plugin("exec: {apiVersion: " + execV1 + ", command: sso-login, interactiveMode: IfAvailable}")
	add(work, "dev", "staging", "sso")
	add(work, "staging", "staging", "ci")
	w.save(workFile, work, false)
}

func (w *identityWorld) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// numbered makes a name that nothing else has.
func (w *identityWorld) numbered(name string) string {
	w.serial++
	return fmt.Sprint(name, "-", w.serial)
}

// newCluster starts a lineage, unless it is given one.
func (w *identityWorld) newCluster(name, lineage string) *api.Cluster {
	front := w.servers[len(w.lineages)%2].Front(w.t, w.numbered(name))
	w.lineages[front.Server] = cmp.Or(lineage, front.Name)
	return &api.Cluster{Server: front.Server, CertificateAuthorityData: []byte(front.CA.PEM)}
}

func (w *identityWorld) tokenUser(name string) *api.AuthInfo {
	return &api.AuthInfo{Token: w.client.Mint(rig.Token{Subject: w.numbered(name)})}
}

func (w *identityWorld) certificateUser(name string) *api.AuthInfo {
	pair := w.servers[0].CA.ClientCert(rig.Token{Subject: w.numbered(name)})
	return &api.AuthInfo{ClientCertificateData: []byte(pair.Cert), ClientKeyData: []byte(pair.Key)}
}

func (w *identityWorld) oneContext(name string, cluster *api.Cluster, user *api.AuthInfo) *api.Config {
	config := api.NewConfig()
	config.Clusters[name], config.AuthInfos[name] = cluster, user
	config.Contexts[name], config.CurrentContext = &api.Context{Cluster: name, AuthInfo: name}, name
	return config
}

func (w *identityWorld) encode(config *api.Config) string {
	content, err := clientcmd.Write(*config)
	w.must(err)
	return string(content)
}

// save writes a kubeconfig in place, as kubectl does, or by a rename, as an editor does.
func (w *identityWorld) save(file string, config *api.Config, rename bool) {
	w.written[file] = w.encode(config)
	if rename {
		w.must(os.Rename(w.Write(file+".new", w.written[file]), w.Path(file)))
	} else {
		w.Write(file, w.written[file])
	}
}

// render stands in for an apply in the first project.
func (w *identityWorld) render(cluster *api.Cluster) {
	content := w.encode(w.oneContext("app", cluster, w.tokenUser("app")))
	state := strings.Replace(handState(nil, fileInState("kubeconfig.yaml", content)), `"serial":1,"lineage":"one"`,
		fmt.Sprintf(`"serial":%d,"lineage":%q`, w.serial, w.lineages[cluster.Server]), 1)
	w.Write("terraform.tfstate", state)
	w.Write("kubeconfig.yaml", content)
	w.written["kubeconfig.yaml"] = content
}

func (w *identityWorld) paths(files []string) (paths []string) {
	for _, file := range files {
		paths = append(paths, w.Path(file))
	}
	return paths
}

// merged reads files with kubectl's own library.
func (w *identityWorld) merged(files ...string) *api.Config {
	config, err := (&clientcmd.ClientConfigLoadingRules{Precedence: w.paths(files)}).Load()
	w.must(err)
	return config
}

// entriesOf leaves the current context out, which a live file does not take from its sources.
func entriesOf(config *api.Config) map[string]string {
	entries := map[string]string{}
	for name, context := range config.Contexts {
		entries["context "+name] = context.LocationOfOrigin + rig.JSON(context)
	}
	for name, cluster := range config.Clusters {
		entries["cluster "+name] = cluster.LocationOfOrigin + rig.JSON(cluster)
	}
	for name, user := range config.AuthInfos {
		entries["user "+name] = user.LocationOfOrigin + rig.JSON(user)
	}
	return entries
}

func (w *identityWorld) placesOf(config *api.Config) map[string]identityPlace {
	places := map[string]identityPlace{}
	for name, context := range config.Contexts {
		if cluster := config.Clusters[context.Cluster]; cluster != nil {
			places[name] = identityPlace{context.LocationOfOrigin, cluster.LocationOfOrigin, context.Cluster, w.lineages[cluster.Server]}
		}
	}
	return places
}

// noteEdit works out what a change to the files means for each live kubeconfig.
func (w *identityWorld) noteEdit() {
	for _, p := range w.projects {
		for _, l := range p.lives {
			config := w.merged(l.files()...)
			entries, places := entriesOf(config), w.placesOf(config)
			for _, name := range slices.Concat(slices.Collect(maps.Keys(entries)), slices.Collect(maps.Keys(l.entries))) {
				if entries[name] != l.entries[name] {
					l.unsettled[name] = true
				}
			}
			l.entries = entries
			for name, place := range places {
				l.accepted[name] = cmp.Or(l.accepted[name], place)
				if l.accepted[name] != place {
					l.moved[name] = true
				}
			}
			// Only a new server under the same names is sure to be a move.
			maps.DeleteFunc(l.held, func(name string, held identityPlace) bool {
				held.lineage = places[name].lineage
				return held != places[name]
			})
		}
	}
}

// in returns the sandbox with a shell's folder and variables.
func (w *identityWorld) in(sh *identityShell) *rig.Sandbox {
	s := w.In(sh.project.dir).With()
	if sh.profile != "" {
		s.Env["AWS_PROFILE"] = sh.profile
	}
	if sh.live != nil {
		s.Env["KUBECONFIG"] = sh.live.path
	} else if !slices.Equal(sh.sources, identitySourceLists[0]) {
		s.Env["KUBECONFIG"] = strings.Join(w.paths(sh.sources), ":")
	}
	return s
}

// identityChoice is kubectl's --context, --user and --cluster.
type identityChoice struct{ context, user, cluster string }

func (c identityChoice) flags() (flags []string) {
	for _, flag := range [][2]string{{"--context", c.context}, {"--user", c.user}, {"--cluster", c.cluster}} {
		if flag[1] != "" {
			flags = append(flags, flag[0], flag[1])
		}
	}
	return flags
}

// entries names those that a client with this choice reads.
func (c identityChoice) entries(config *api.Config) []string {
	context := cmp.Or(config.Contexts[c.context], &api.Context{})
	return []string{"context " + c.context, "cluster " + cmp.Or(c.cluster, context.Cluster), "user " + cmp.Or(c.user, context.AuthInfo)}
}

// identityAnswer is how a client fared. User is empty if it failed.
type identityAnswer struct{ User, Said string }

func (a identityAnswer) cluster() string { return rig.FrontIn(a.Said) }

func (a identityAnswer) String() string {
	if a.User == "" {
		return fmt.Sprintf("fails with %q", strings.TrimSpace(a.Said))
	}
	return fmt.Sprintf("is %s on %s", a.User, a.cluster())
}

func askKubectl(s *rig.Sandbox, flags ...string) identityAnswer {
	result := s.Kubectl(append([]string{"auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"}, flags...)...)
	if result.Code != 0 {
		return identityAnswer{Said: result.Stderr}
	}
	return identityAnswer{User: result.Stdout, Said: result.Stderr}
}

// oracle is kubectl on the files themselves. It is asked again only once an entry that it reads has changed.
func (w *identityWorld) oracle(sh *identityShell, files []string, choice identityChoice) identityAnswer {
	config := w.merged(files...)
	entries, key := entriesOf(config), ""
	for _, name := range choice.entries(config) {
		key += name + entries[name]
	}
	if strings.Contains(key, `"exec":`) {
		key += sh.profile
	}
	if _, known := w.answers[key]; !known {
		w.answers[key] = askKubectl(w.in(sh).With("KUBECONFIG="+strings.Join(w.paths(files), ":")), choice.flags()...)
	}
	return w.answers[key]
}

// gardenClients is testdata/auth/whoami.mjs.
type gardenClients struct {
	t        *testing.T
	requests io.Writer
	pipe     *os.File
	answers  *bufio.Reader
}

func startGardenClients(t *testing.T, s *rig.Sandbox) *gardenClients {
	t.Helper()
	cmd := s.In("~").Command("node", filepath.Join(rig.Checkout(), "e2e/testdata/auth/whoami.mjs"), rig.ClientNode(t))
	cmd.Stderr = t.Output()
	requests, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return &gardenClients{t: t, requests: requests, pipe: answers.(*os.File), answers: bufio.NewReader(answers)}
}

func (c *gardenClients) ask(env map[string]string, dir, file, context string) (answer identityAnswer) {
	c.t.Helper()
	_, writeErr := fmt.Fprintln(c.requests, rig.JSON(map[string]any{"env": env, "dir": dir, "file": file, "context": context}))
	deadlineErr := c.pipe.SetReadDeadline(time.Now().Add(rig.Patience))
	line, readErr := c.answers.ReadBytes('\n')
	if err := cmp.Or(writeErr, deadlineErr, readErr, json.Unmarshal(line, &answer)); err != nil {
		c.t.Fatalf("Garden's client: %v", err)
	}
	return answer
}
