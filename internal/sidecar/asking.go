package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/credential/lease"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/action"
	"github.com/unwilt/unwilt/internal/pass/learn"
	"github.com/unwilt/unwilt/internal/pass/memory"
)

// This file works out who a caller of `unwilt credential` would be, and on which cluster, without unwilt.

// servingVariable lists, for a user's plugin, the users that it is being run for.
const servingVariable = "UNWILT_SERVING"

// Wish is one call of `unwilt credential`.
type Wish struct {
	// Request may lack its files or its context, unless it is a live kubeconfig's. User then picks one.
	lease.Request
	Call kube.Call
	// Gateway says that the context's own cluster is behind the gateway.
	Gateway bool
	// ForShell is set if the files stand for the caller's own KUBECONFIG.
	ForShell kube.ShellUse
	// StartService starts one that is down.
	StartService func(context.Context) error
}

// asking is a wish that is being answered.
type asking struct {
	Client
	Wish
	source lease.Source
}

// Credential answers one call. While the files have a credential that is known to work, it needs no owner.
func (c Client) Credential(ctx context.Context, wish Wish) (Grant, error) {
	p := c.Project
	if wish.Who == "" && (len(wish.Files) == 0 || wish.Context == "") && (!wish.Gateway || wish.Context+wish.User != "") {
		chosen, err := findContext(ctx, p, wish.Request)
		if err != nil {
			return Grant{}, err
		}
		wish.Files, wish.Context = chosen.Paths(), chosen.Name
	}
	_ = p.State.LoadKey() // without the key, memory has nothing on this credential, and its own dates still count
	remembered := sync.OnceValue(func() *memory.Memory { return memory.Read(p.State.Memory()) })
	a := &asking{Client: c, Wish: wish}
	a.source = lease.Source{Project: p, Memory: remembered, Record: func(answered action.Answered) {
		learn.Facts(remembered(), p.Now(), answered)
		_ = c.record(ctx, found{Answered: &answered}) // else the next call asks the server again
	}}
	if err := cmp.Or(a.checkLoop(), a.checkShell()); err != nil {
		return Grant{}, err
	}
	switch original := wish.Call.Original; {
	case !a.apart() && wish.Gateway, a.apart() && original != nil && original.Identity == "":
		return a.ticket(ctx)
	case a.apart():
		return a.directlyApart(ctx)
	default:
		return a.directly(ctx)
	}
}

func (a *asking) serving() string {
	return fmt.Sprintf("%q", append([]string{a.Context, a.User}, a.Files...))
}

func (a *asking) checkLoop() error {
	if strings.Contains(a.Project.Getenv(servingVariable), a.serving()) {
		return fmt.Errorf("context %s in %s asks unwilt for its own credential, which would never end; "+
			"that file needs the real user, and not a copy of the live kubeconfig's", a.Context, a.source.Name(a.Files))
	}
	return nil
}

// pluginEnv returns what a user's plugin gets beside the client's own variables.
func (a *asking) pluginEnv(plugin *kube.Plugin, cluster *kube.Cluster) []string {
	return append(a.Call.EnvFor(plugin, cluster), servingVariable+"="+a.Project.Getenv(servingVariable)+a.serving())
}

// checkShell refuses a Garden that would have found another context through its own KUBECONFIG.
func (a *asking) checkShell() error {
	if a.ForShell == "" {
		return nil
	}
	shell, err := kube.ReadShell(a.Project.Kubeconfigs(), a.Project.Paths.Home, kube.ReadLive)
	if err != nil {
		return err
	}
	const advice = "; run `unwilt kubeconfig` in this shell, then start Garden again"
	if !kube.SameSources(shell.Sources, a.Files) {
		return fmt.Errorf("this shell's KUBECONFIG stands for %s, but Garden's live kubeconfig was made from %s"+advice,
			a.source.Name(shell.Sources), a.source.Name(a.Files))
	}
	if a.ForShell != kube.PickedInShell {
		return nil
	}
	set, err := a.source.Load(a.Files)
	current, _ := set.Current()
	picked := gardenbridge.PickContext(cmp.Or(shell.Current, current), set.ContextNames())
	if err == nil && picked != a.Context {
		return fmt.Errorf("from this shell's KUBECONFIG Garden would take context %s, but its live kubeconfig has %s"+advice,
			picked, a.Context)
	}
	return nil
}

// apart reports whether the client has chosen this user apart from its cluster, as with --user, --cluster or --server.
func (a *asking) apart() bool {
	switch original := a.Call.Original; {
	case a.Who == "":
		return false
	case original != nil:
		return original.Context != a.Context || a.Context == "" || !slices.Equal(original.Files, a.Files)
	default:
		return a.Context == "" || a.Call.Foreign
	}
}

// directly answers a client that calls the context's own cluster.
func (a *asking) directly(ctx context.Context) (Grant, error) {
	granted, err := a.lease(ctx, a.Request)
	if err != nil || !granted.HasPlugin {
		return granted, err
	}
	_, target, err := a.source.Resolve(a.Request)
	if err != nil {
		return Grant{}, err
	}
	return a.handOver(target.User, target.Cluster)
}

func (a *asking) directlyApart(ctx context.Context) (Grant, error) {
	cluster, err := a.chosenCluster()
	if err != nil {
		return Grant{}, err
	}
	user, granted, err := a.chosenUser(ctx)
	if err != nil || user.Plugin == nil {
		return granted, err
	}
	return a.handOver(user, cluster)
}

func (a *asking) handOver(user *kube.User, cluster *kube.Cluster) (Grant, error) {
	if user.Plugin == nil {
		return Grant{}, fmt.Errorf("user %s: %w", user.Name, lease.ErrAskAgain)
	}
	return Grant{PluginArgs: user.Plugin.Args(), PluginEnv: a.pluginEnv(user.Plugin, cluster)}, nil
}

// lease has the owner make repairs if the files have nothing that works.
func (a *asking) lease(ctx context.Context, request lease.Request) (Grant, error) {
	held, err := a.source.Held(ctx, request)
	if errors.Is(err, lease.ErrNeedsRepair) {
		return leaseOp.call(ctx, a.Client, request)
	}
	if !a.Project.Nested() {
		a.leaveWord()
	}
	return grantOf(held), err
}

// chosenCluster returns what the client's cluster stands for, or nil if it is the client's own.
func (a *asking) chosenCluster() (*kube.Cluster, error) {
	original := a.Call.Original
	if original == nil {
		return nil, nil
	}
	set, err := a.source.Load(original.Files)
	if err != nil {
		return nil, err
	}
	cluster, what := set.Cluster(original.Name), "cluster "+original.Name
	if original.Context != "" {
		target, _ := set.Resolve(original.Context)
		cluster, what = target.Cluster, "the cluster of context "+original.Context
	}
	if cluster == nil || original.Identity != "" && original.Identity != cluster.Identity.String() {
		return nil, fmt.Errorf("%s in %s is no longer the one that this client was started with; %s",
			what, a.source.Name(original.Files), lease.Reread)
	}
	return cluster, nil
}

// chosenUser returns the user, and unless that has a plugin its credential. That is renewed only for a user who has a
// context, because it is tried on that context's cluster.
func (a *asking) chosenUser(ctx context.Context) (*kube.User, Grant, error) {
	set, err := a.source.Load(a.Files)
	if err != nil {
		return nil, Grant{}, err
	}
	user := set.User(a.User)
	if user == nil || user.Who() != a.Who {
		return nil, Grant{}, fmt.Errorf("user %s in %s is no longer the one that this client was started with; %s",
			a.User, a.source.Name(a.Files), lease.Reread)
	}
	_, own, err := a.source.Resolve(a.Request)
	if err == nil && user.Plugin == nil && (!a.Gateway || a.isRouted(own.Cluster)) {
		granted, err := a.lease(ctx, a.Request)
		return user, granted, err
	}
	return user, grantOf(lease.Lease{Credential: user.Credential, Until: a.Project.Now().Add(ticketTerm)}), nil
}
