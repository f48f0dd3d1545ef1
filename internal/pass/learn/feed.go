package learn

import (
	"cmp"

	"github.com/unwilt/unwilt/internal/pass/memory"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// feed notes a feed's file and, under autoApply, how its checkout stands to its state.
func (u *update) feed(f *snapshot.Feed) {
	record, known := u.m.Feeds[f.Key]
	if !known && f.Cache == nil && !f.AutoApply {
		return
	}
	before := record
	if f.Cache != nil && !f.Guessed {
		record.File = memory.FeedFile{Path: f.Path, Hash: f.Hash, Config: f.Config()}
	}
	switch {
	case !f.AutoApply:
		record = memory.Feed{Since: record.Since, File: record.File}
	case f.Settled():
		u.startBaseline(f, &record)
		settle(f, &record)
	}
	if !known || record.File != before.File || record.Baseline.Version != before.Baseline.Version {
		record.Since = u.s.Time
	}
	u.m.Feeds[f.Key] = record
}

// startBaseline begins anew with each file that Garden writes, for Garden has then applied, or found nothing to do.
func (u *update) startBaseline(f *snapshot.Feed, record *memory.Feed) {
	c, now := cmp.Or(f.Cache, f.Expired), f.Version()
	codeChangedAt := u.m.Roots[f.Root.Key()].CodeChangedAt
	switch {
	case c != nil && !c.Ours() && !record.ResolvedAt.Equal(c.ModTime):
		base := memory.Baseline{Version: memory.Version{Code: now.Code}, Outputs: fingerprints(c.Outputs)}
		if !f.Guessed {
			base.Standing = memory.Level
		}
		if c.MayLack(codeChangedAt) {
			base.Code = memory.Earlier
		}
		switch {
		case len(c.Outputs.Differences(f.Root.State.Outputs)) > 0 || c.Predates(f.Root.WrittenAt):
			base.State = memory.Earlier
		case !f.Root.Shared(): // a remote state has no time, so it may have changed since
			base.State = now.State
		}
		*record = memory.Feed{Since: u.s.Time, File: record.File, ResolvedAt: c.ModTime, Baseline: base}
	case record.Baseline.Code == "":
		// Garden was never seen to resolve, so nothing is known but whether the code is newer than a local state.
		record.Baseline = memory.Baseline{Outputs: fingerprints(f.Root.State.Outputs)}
		record.Baseline.Code = now.Code
		if !f.Root.Shared() && !codeChangedAt.Before(f.Root.WrittenAt) {
			record.Baseline.Code = memory.Earlier
		}
	}
}

// settle draws what follows from a plan of the present version.
func settle(f *snapshot.Feed, record *memory.Feed) {
	now := f.Version()
	if record.Baseline.Code == now.Code {
		record.Edit, record.Edited = memory.Edit{}, nil
	}
	pending, planned := f.Pending(*record)
	if !planned {
		return
	}
	record.Edited = editedOutputs(f, pending.Edit, record.Edited)
	if pending.Edit.NeedApply() {
		if record.Baseline.State == now.State {
			record.Edit = memory.Edit{Code: now.Code, Changes: pending.Edit}
		}
		return
	}
	// No resource waits for an apply, so the baseline moves on to this state, and unless outputs do, to this code.
	base := memory.Baseline{
		Version: now, Standing: pending.Standing, Pending: pending.Others, Outputs: fingerprints(f.Root.State.Outputs),
	}
	record.Edit = memory.Edit{}
	if len(pending.Edit) > 0 {
		base.Code = record.Baseline.Code
		record.Edit = memory.Edit{Code: now.Code, Changes: pending.Edit}
	}
	record.Baseline = base
}

// editedOutputs returns the planned values that Garden is to get: all of an edit that changes outputs alone, and of
// any other edit only those that it has already.
func editedOutputs(
	f *snapshot.Feed, edit memory.Changes, served map[string]memory.EditedOutput,
) map[string]memory.EditedOutput {
	edited := map[string]memory.EditedOutput{}
	alone := !edit.NeedApply()
	for _, c := range edit {
		output := memory.EditedOutput{Value: c.Value, Over: f.Root.State.Outputs[c.Output].Fingerprint()}
		if was, ok := served[c.Output]; alone || ok && was == output && !c.Unknown {
			edited[c.Output] = output
		}
	}
	return edited
}

func fingerprints(set outputs.Set) map[string]secret.Fingerprint {
	all := make(map[string]secret.Fingerprint, len(set))
	for name, value := range set {
		all[name] = value.Fingerprint()
	}
	return all
}
