package report

import "time"

// EventType names a kind of event. Types are stable.
type EventType string

// The event types.
const (
	OutputChanged      EventType = "output.changed"
	OutputRefreshed    EventType = "output.refreshed" // the user's command for an expiring output ran
	OutputRenewed      EventType = "output.renewed"   // its source gave a new token
	CopyRenewed        EventType = "copy.renewed"     // in a rendered file that is no kubeconfig
	CodeChanged        EventType = "code.changed"
	CredentialChanged  EventType = "credential.changed" // by someone other than unwilt
	CredentialRenewed  EventType = "credential.renewed"
	CredentialCopied   EventType = "credential.copied"
	RenewalDeferred    EventType = "renewal.deferred" // the issuer gave the same token, which still works
	RenewalFailed      EventType = "renewal.failed"
	KubeconfigRestored EventType = "kubeconfig.restored"
	PlanChecked        EventType = "plan.checked"
	GardenCorrected    EventType = "garden.corrected"
	GardenEvicted      EventType = "garden.evicted"
	GardenReloaded     EventType = "garden.reloaded"
	GardenReloadFailed EventType = "garden.reload-failed"
	ApplyStopped       EventType = "garden.apply-stopped" // by the guard
	ApplyAllowed       EventType = "garden.apply-allowed" // by the person
	GatewayReplayed    EventType = "gateway.replayed"
	GatewayMoved       EventType = "gateway.moved" // to another cluster
	GatewayRehoused    EventType = "gateway.port-changed"
	RepairFailed       EventType = "repair.failed"
	FindingOpened      EventType = "finding.opened"
	FindingResolved    EventType = "finding.resolved"
	RepairsPaused      EventType = "repairs.paused"
	RepairsResumed     EventType = "repairs.resumed"
	HookReceived       EventType = "hook.received"
	WebhookFailed      EventType = "webhook.failed"
	ServiceStarted     EventType = "service.started"
	ServiceStopped     EventType = "service.stopped" // after a kill, the next start adds it
)

// EventTypes lists every event type.
var EventTypes = []EventType{
	OutputChanged, OutputRefreshed, CodeChanged, CredentialChanged, CredentialRenewed, CredentialCopied,
	RenewalDeferred, RenewalFailed, KubeconfigRestored, PlanChecked, GardenEvicted, GardenReloaded,
	GardenReloadFailed, RepairFailed, FindingOpened, FindingResolved, RepairsPaused, RepairsResumed,
	HookReceived, WebhookFailed, OutputRenewed, GardenCorrected, ApplyStopped, ApplyAllowed,
	GatewayReplayed, GatewayMoved, GatewayRehoused, ServiceStarted, ServiceStopped, CopyRenewed,
}

// Event is one line of the timeline.
type Event struct {
	// ID is given by the store, and grows with each event.
	ID   int64     `json:"id,omitempty"`
	Time time.Time `json:"time"`
	Type EventType `json:"type"`
	// Subject is a credential's ID, "ROOT#OUTPUT", a path, or a Garden's address.
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Severity is Error for a failure, a finding's own for FindingOpened, and else Info.
	Severity Severity `json:"severity"`
	// Code is the finding that the event opens, resolves or mends.
	Code Code `json:"code,omitempty"`
	// Cause says why a repair was made.
	Cause string `json:"cause,omitempty"`
	// Before and After are values, or fingerprints for secrets.
	Before     string `json:"before,omitempty"`
	After      string `json:"after,omitempty"`
	DurationMS int64  `json:"durationMs,omitempty"`
	// Output is what a failed command printed, redacted.
	Output string `json:"output,omitempty"`
}

// Life is the time during which one value was a kubeconfig user's credential, or an output. It ends when
// the next life of the same subject starts. Whether it worked is for a Period to say.
type Life struct {
	// Subject is the credential's ID, or "ROOT#OUTPUT".
	Subject     string `json:"subject"`
	Fingerprint string `json:"fingerprint"`
	// From is when it reached the file, as near as is known.
	From time.Time `json:"from"`
	// Until is when it expires; zero if that is not known.
	Until  time.Time `json:"until,omitzero"`
	Expiry Expiry    `json:"expiry"`
}
