package observe

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/unwilt/unwilt/gardenbridge"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
)

const (
	errorLogTail = 16 << 10
	longestQuote = 200
)

// loginReader reads the files of the logins that something in use depends on.
type loginReader struct {
	since    time.Time
	failures memo[gardenFailure]
	// pulls has, by root, the stamp of the login for want of which its last pull failed.
	pulls map[string]secret.Fingerprint
}

// gardenFailure is the last entry of Garden's error log.
type gardenFailure struct {
	at   time.Time
	text string
	// aboutLogin says that it has the words for a login that has ended.
	aboutLogin bool
}

func (l *loginReader) read(d draft, pulls *puller) {
	if l.since.IsZero() {
		l.since = d.Time
	}
	d.Logins = snapshot.Logins{
		Since: l.since, Entries: map[*snapshot.Entry]snapshot.Login{}, Attempts: map[string]secret.Fingerprint{},
	}
	for _, e := range d.Entries {
		l.readEntry(d, e)
	}
	for key, attempt := range d.Memory.Attempts {
		if attempt.Ending == memory.NeedsLogin {
			files := d.Caller(d.project.Environ, nil, nil).MendedBy(attempt.LoginCommand)
			d.Logins.Attempts[key] = watchLogin(d, login.Session{Files: files}).Stamp
		}
	}
	l.readPulls(d, pulls)
	for _, f := range d.Feeds {
		if plan := d.Memory.Feeds[f.Key].Plan; plan.Failure != "" && plan.Version == f.Version() {
			noteRootLogin(d, snapshot.RootLogin{Root: f.Root, Feed: f}, plan.Failure, f.Root.PlanProfile)
		}
	}
}

func watchLogin(d draft, session login.Session) snapshot.Login {
	for _, file := range session.Files {
		if file != "" {
			d.watch(file)
		}
	}
	return snapshot.Login{Session: session, Stamp: login.Stamp(session.Files)}
}

func (l *loginReader) readEntry(d draft, e *snapshot.Entry) {
	switch plugin := e.User.Plugin; {
	case !e.InUse:
	case plugin != nil:
		found := watchLogin(d, d.PluginCaller(d.project.Environ, plugin).Session())
		failure := l.failures.file(gardenbridge.ErrorLog(d.Paths.Project), lastGardenFailure).value
		if failure.aboutLogin || strings.Contains(failure.text, filepath.Base(plugin.Command)) {
			found.FailedAt = failure.at
		}
		d.Logins.Entries[e] = found
	case e.Rule != nil && len(e.Rule.Command) > 0:
		d.Logins.Entries[e] = watchLogin(d, d.Caller(d.project.Environ, e.Rule.Command, nil).Session())
	}
}

// readPulls also has a state pulled again, once the login for want of which that failed has changed.
func (l *loginReader) readPulls(d draft, pulls *puller) {
	stamps := map[string]secret.Fingerprint{}
	for _, r := range d.Roots {
		failure, ran := errors.AsType[*command.Error](r.Failure)
		if !ran || !r.Pulled {
			continue
		}
		stamp := noteRootLogin(d, snapshot.RootLogin{Root: r}, failure.Output+"\n"+failure.Cause, r.BackendProfile)
		if before, known := l.pulls[r.Key()]; known && stamp != before {
			pulls.expire(r.Key())
		}
		stamps[r.Key()] = stamp
	}
	l.pulls = stamps
}

// noteRootLogin notes a login that has ended, if what Terraform printed says so, and returns its stamp.
func noteRootLogin(d draft, found snapshot.RootLogin, printed string, awsProfile func() string) secret.Fingerprint {
	if _, ended := login.Recognise(printed); !ended {
		return ""
	}
	session, _ := d.TerraformCaller(d.project.Environ, found.Root.Root, awsProfile()).Ended(printed)
	if session.Name == "" { // the backend may have said so of any login
		return ""
	}
	found.Login, found.Cause = watchLogin(d, session), strings.TrimRight(login.Quote(printed, longestQuote), ". ")
	d.Logins.Roots = append(d.Logins.Roots, found)
	return found.Stamp
}

func lastGardenFailure(path string) (gardenFailure, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // without O_NONBLOCK, a FIFO waits for a writer
	if err != nil {
		return gardenFailure{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return gardenFailure{}, err
	}
	tail := make([]byte, min(info.Size(), errorLogTail))
	n, _ := f.ReadAt(tail, info.Size()-int64(len(tail))) // short if the log was just truncated
	text := string(tail[:n])
	text = text[max(0, strings.LastIndex(text, "\n[20")):] // an entry starts with its date
	_, aboutLogin := login.Recognise(text)
	return gardenFailure{at: info.ModTime(), text: text, aboutLogin: aboutLogin}, nil
}
