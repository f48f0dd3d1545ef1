package memory

import (
	"encoding/json"
	"time"

	"github.com/unwilt/unwilt/internal/system/secret"
)

// Feed is what is known of Garden's terraform provider in one environment. All but File is kept only under autoApply.
type Feed struct {
	// Since is the time of the snapshot that last changed the baseline or the file.
	Since time.Time `json:"since"`
	File  FeedFile  `json:"file,omitzero"`
	// ResolvedAt is the time of the last cache file that Garden itself wrote.
	ResolvedAt time.Time `json:"resolvedAt,omitzero"`
	Baseline   Baseline  `json:"baseline,omitzero"`
	// Plan is the last plan as Garden makes it.
	Plan Plan `json:"plan,omitzero"`
	// Edit is what an edit was seen to change while the state was still the baseline's.
	Edit Edit `json:"edit,omitzero"`
	// Edited are the outputs that Garden gets from a plan of the edit, and not from state.
	Edited map[string]EditedOutput `json:"edited,omitempty"`
}

// FeedFile is the cache file as it was last seen to be this feed's.
type FeedFile struct {
	Path string `json:"path"`
	// Hash is its configHash, and Config stands for the provider's config at the time.
	Hash   string             `json:"hash"`
	Config secret.Fingerprint `json:"config"`
}

// Version is a root's code and state at one moment. In a baseline, either may be Earlier, or empty for unknown.
type Version struct {
	Code  secret.Fingerprint `json:"code"`
	State secret.Fingerprint `json:"state"`
}

// Earlier stands for code or a state that was never seen, and is known not to be the present one.
const Earlier secret.Fingerprint = "earlier"

// Standing is how a checkout is known to stand to its state.
type Standing string

// The standings.
const (
	Unexplained Standing = ""       // they were never seen to agree, or it is not known why they no longer do
	Level       Standing = "level"  // they agree: Garden has applied, or a plan held nothing beyond the routine
	Behind      Standing = "behind" // they agreed, and then state was seen to change
)

// Baseline is the last version that had no edit waiting for Garden.
type Baseline struct {
	Version
	Standing Standing `json:"standing,omitempty"`
	// Pending is what a plan of it held beyond the routine.
	Pending Changes `json:"pending,omitempty"`
	// Outputs are those of its state.
	Outputs map[string]secret.Fingerprint `json:"outputs,omitempty"`
}

// UnmarshalJSON also reads the second format of the file, which had "level" in place of a standing.
func (b *Baseline) UnmarshalJSON(data []byte) error {
	type fields Baseline
	var stored struct {
		fields
		Level bool `json:"level"`
	}
	err := json.Unmarshal(data, &stored)
	if *b = Baseline(stored.fields); stored.Level {
		b.Standing = Level
	}
	return err
}

// Plan is what a read-only plan of one version showed.
type Plan struct {
	Version
	// At is when it ended.
	At      time.Time `json:"at"`
	Changes Changes   `json:"changes,omitempty"`
	// Failure says why there was no plan.
	Failure string `json:"failure,omitempty"`
	// LoginFiles stands for the files of the login for want of which it failed.
	LoginFiles secret.Fingerprint `json:"loginFiles,omitempty"`
}

// Edit is the changes that one version of the code makes beyond the baseline's.
type Edit struct {
	Code    secret.Fingerprint `json:"code"`
	Changes Changes            `json:"changes,omitempty"`
}

// EditedOutput is a planned value that stands in for state's. Either is empty where there is no such output.
type EditedOutput struct {
	Value secret.Fingerprint `json:"value"`
	Over  secret.Fingerprint `json:"over"`
}
