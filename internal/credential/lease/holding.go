package lease

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/vault"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/report"
)

// holding is what the files have for a context, and the verdict on it.
type holding struct {
	target             kube.Target
	contextID, entryID string
	credential         credential.Credential
	appeared           time.Time

	info      credential.Info
	verdict   credential.Verdict
	checkedAt time.Time
}

func (h *holding) judge(m *memory.Memory, now time.Time) {
	h.info = m.Date(h.credential, credential.Hints{Appeared: h.appeared}, now)
	h.verdict = credential.Judge(h.credential, h.info, m.Evidence(h.credential, now, h.contextID), now)
	if last := m.Probes[h.contextID]; last.Fingerprint == h.credential.Fingerprint() {
		h.checkedAt = last.At
	}
}

func (h holding) plugin() *kube.Plugin {
	if h.target.User == nil {
		return nil
	}
	return h.target.User.Plugin
}

func (h holding) usable(now time.Time) bool { return h.plugin() != nil || h.verdict.Usable(now) }

// doubtful reports whether only the server can tell if the credential works, and has not been asked lately: it has
// no exact end, or it has ended by a clock that may be wrong.
func (h holding) doubtful(now time.Time) bool {
	inexact := h.info.Expiry == report.Unknown || h.info.Expiry == report.Estimated
	return h.plugin() == nil && now.Sub(h.checkedAt).Abs() > checkEvery && (inexact || h.verdict.Ended)
}

func (h holding) lease(now time.Time) Lease {
	if plugin := h.plugin(); plugin != nil {
		return Lease{Cluster: h.target.Cluster, Plugin: plugin}
	}
	return Lease{
		Cluster: h.target.Cluster, Credential: h.credential, Until: term(h.verdict, now),
		Ends: h.verdict.UsableUntil,
	}
}

// term returns the end of a lease. Timestamps are in whole seconds, and one that has passed makes some clients ask on
// every request.
func term(verdict credential.Verdict, now time.Time) time.Time {
	until := credential.Sooner(now.Add(longestTerm), verdict.UsableUntil).Truncate(time.Second)
	if soonest := now.Add(2 * time.Second).Truncate(time.Second); until.Before(soonest) {
		return soonest
	}
	return until
}

// servedDespite returns the lease after a repair, with the cause if the server is known to reject it.
func (h holding) servedDespite(cause error, now time.Time) Lease {
	l := h.lease(now)
	if h.verdict.Condition == credential.Rejected {
		l.Warning = cmp.Or(cause, fmt.Errorf("the server rejects the credential of user %s", h.target.User.Name))
	}
	return l
}

// read returns what there is for a context: a lease that stands in for the file's credential, or else that.
func (s Source) read(request Request) (holding, error) {
	set, target, err := s.Resolve(request)
	if err != nil {
		return holding{}, err
	}
	show, user := s.Project.Paths.Show, target.User
	h := holding{
		target: target, contextID: s.contextID(target), entryID: show(user.File) + "#" + user.Name,
		credential: user.Credential,
	}
	if user.Plugin != nil {
		return h, nil
	}
	for _, f := range set {
		if f.Path == user.File && user.Inline() {
			h.appeared = f.ModTime
		}
	}
	saved := vault.ReadLease(vault.LeasePath(s.Project.State, vault.EntryKey(kube.RealPath(user.File), user.Name)))
	if saved.Replaces(user.Credential, target.Cluster) {
		h.credential, h.appeared = saved.Credential, saved.At
	}
	if h.credential.Empty() || h.credential.Flaw() != "" {
		return holding{}, fmt.Errorf("user %s in %s has no usable token or certificate", user.Name, show(user.File))
	}
	h.judge(s.Memory(), s.Project.Now())
	return h, nil
}

func (s Source) contextID(t kube.Target) string { return s.Project.Paths.Show(t.File) + "#" + t.Name }

// readAfter is read with a renewal's own result, since another program may have put the old credential back already.
func (s Source) readAfter(request Request, renewed Renewed) (holding, error) {
	h, err := s.read(request)
	if err != nil || renewed.Credential.Empty() || h.plugin() != nil || h.target.Cluster.Identity != renewed.Cluster ||
		kube.RealPath(h.target.User.File) != renewed.File {
		return h, err
	}
	if !h.credential.Equal(renewed.Credential) {
		now := s.Project.Now()
		h.credential, h.appeared = renewed.Credential, now
		h.judge(s.Memory(), now)
	}
	return h, nil
}

// Resolve looks a request's context up, and refuses one whose cluster or user is not the client's.
func (s Source) Resolve(request Request) (kube.Set, kube.Target, error) {
	set, err := s.Load(request.Files)
	if err != nil {
		return nil, kube.Target{}, err
	}
	target, ok := set.Resolve(request.Context)
	show := s.Project.Paths.Show
	switch {
	case !ok || target.User == nil || target.Cluster == nil:
		return nil, target, fmt.Errorf("%s has no complete context %s", s.Name(request.Files), request.Context)
	case request.Cluster != "" && request.Cluster != target.Cluster.Identity.String():
		return nil, target, fmt.Errorf("context %s in %s %w than this client was started with; %s",
			request.Context, show(target.File), ErrMoved, Reread)
	case request.Who != "" && request.Who != target.User.Who():
		return nil, target, fmt.Errorf("context %s in %s now has another user than this client was started with; %s",
			request.Context, show(target.File), Reread)
	default:
		return set, target, nil
	}
}

// Reread is the advice for a client whose live kubeconfig is out of date.
const Reread = "run `unwilt kubeconfig`, then restart the client"

// Name words a list of files.
func (s Source) Name(files []string) string {
	shown := make([]string, len(files))
	for i, path := range files {
		shown[i] = s.Project.Paths.Show(path)
	}
	return strings.Join(shown, ":")
}

// Load reads merged files. As for kubectl, one of several may be missing.
func (s Source) Load(files []string) (set kube.Set, err error) {
	for _, path := range files {
		f, err := s.load(path)
		switch {
		case err == nil:
			set = append(set, f)
		case !errors.Is(err, fs.ErrNotExist) || len(files) == 1:
			return nil, fmt.Errorf("cannot read %s: %w", s.Project.Paths.Show(path), err)
		}
	}
	return set, nil
}

func (s Source) load(path string) (*kube.File, error) {
	f, err := kube.Load(path)
	if err != nil && s.StandIn != nil {
		if last := s.StandIn(path); last != nil {
			return last, nil
		}
	}
	return f, err
}
