// Package renew gets a new credential for a kubeconfig entry. It writes no kubeconfig; the caller holds the
// credential's lock, checks the result and writes it.
package renew

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/credential/login"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project"
	"github.com/unwilt/unwilt/internal/system/command"
	"github.com/unwilt/unwilt/internal/system/secret"
)

// Renewer is one way to get a new credential.
type Renewer interface {
	// Offer says how it would renew an entry, and whether it can.
	Offer(e *snapshot.Entry) (snapshot.Renewal, bool)
	// Renew gets the credential. The only way to a refresh token is Job.spend, which sees to the lock and the vault.
	Renew(ctx context.Context, j Job) (Result, error)
}

// renewers are tried in this order.
var renewers = []Renewer{byOAuth2{}, byGoogle{}, byCommand{}, byOIDC{}, byTerraform{}}

// Job is one renewal, or other work that gets a credential.
type Job struct {
	Project  *project.Project
	Snapshot *snapshot.Snapshot
	Entry    *snapshot.Entry
	Plans    *Plans
	// Locked is the key of the lock that the caller holds, if any.
	Locked string
	// ByPerson says that someone asked for it just now.
	ByPerson bool
}

// Result is what a renewal gave.
type Result struct {
	Credential credential.Credential
	// ExpiresAt is the issuer's word, if it gave one.
	ExpiresAt time.Time
	// RefreshToken belongs in the entry with the new token; it is already saved.
	RefreshToken secret.Value
	// Written says that the user's command has rewritten the file itself, and Plugin that it put an exec plugin there.
	Written, Plugin bool
}

// For returns how an entry is renewed, or zero.
func For(e *snapshot.Entry) snapshot.Renewal {
	_, renewal := choose(e)
	return renewal
}

func choose(e *snapshot.Entry) (Renewer, snapshot.Renewal) {
	if !e.User.Static() {
		return nil, snapshot.Renewal{}
	}
	for _, renewer := range renewers {
		if renewal, ok := renewer.Offer(e); ok {
			return renewer, renewal
		}
	}
	return nil, snapshot.Renewal{}
}

// Renew uses the entry's renewer.
func (j Job) Renew(ctx context.Context) (Result, error) {
	renewer, _ := choose(j.Entry)
	if renewer == nil {
		return Result{}, errors.New("nothing renews it")
	}
	result, err := renewer.Renew(ctx, j)
	if ended, ok := errors.AsType[*login.Error](err); ok && j.Entry.Rule != nil && j.Entry.Rule.Login != "" {
		err = &login.Error{Err: ended.Err, Advice: login.Advice{Command: j.Entry.Rule.Login}}
	}
	return result, err
}

// ruleInputs stands for an entry's rule in unwilt.yaml.
func ruleInputs(e *snapshot.Entry) secret.Fingerprint {
	rule, _ := json.Marshal(e.Rule) // plain data, of which only the digest is kept
	return secret.Digest(string(rule))
}

// asLogin marks a program's failure as a login that ran out, if its words say so.
func asLogin(caller login.Caller, err error) error {
	if failure, ok := errors.AsType[*command.Error](err); ok {
		if advice, ended := caller.Recognise(failure.Cause + "\n" + failure.Output); ended {
			return &login.Error{Err: err, Advice: advice}
		}
	}
	return err
}
