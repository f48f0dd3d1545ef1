package credential

import "time"

// Leeway is what the API server gives service-account tokens. Clocks closer than that agree.
const Leeway = time.Minute

// Condition is the state of a credential.
type Condition int

// The conditions, from best to worst.
const (
	Working Condition = iota
	Due               // it works, and should be renewed
	Early             // it starts in the future
	Expired
	Rejected
	Malformed
	Missing
)

// Broken reports whether requests made with the credential fail.
func (c Condition) Broken() bool { return c >= Expired }

// Evidence is what servers have said.
type Evidence struct {
	Rejected bool
	// Skew is how far the server's clock is ahead of this machine's, or 0 if they agree.
	Skew time.Duration
}

// Verdict is the answer to "is this credential good?". Its times are by this machine's clock, and zero for never.
type Verdict struct {
	Condition Condition
	// Ended says that its end has come, whatever else is wrong with it.
	Ended bool
	// RenewAt is when it becomes due, and ExpiresAt when it ends.
	RenewAt, ExpiresAt time.Time
	// UsableUntil is the last moment at which to hand it to a client, so that a request still arrives in time.
	UsableUntil time.Time
	// Next is when the passing of time alone changes the condition.
	Next time.Time
}

// Judge decides whether a credential is good; nothing else does. Where the clocks disagree, it goes by the one that
// is kinder to the credential, because a new one would look no better.
func Judge(c Credential, info Info, evidence Evidence, now time.Time) Verdict {
	var delay time.Duration
	if info.selfDated {
		delay = max(-evidence.Skew, 0)
	}
	v := Verdict{
		RenewAt:     shift(info.RenewAt(), delay),
		ExpiresAt:   shift(info.ExpiresAt, delay),
		UsableUntil: shift(info.UsableUntil(), delay),
	}
	starts := shift(info.NotBefore, -Leeway-max(evidence.Skew, 0))
	for _, t := range []time.Time{starts, v.RenewAt, v.ExpiresAt} {
		if t.After(now) {
			v.Next = Sooner(v.Next, t)
		}
	}
	v.Ended = passed(v.ExpiresAt, now)
	switch {
	case c.Empty():
		v.Condition = Missing
	case !info.anyText && c.Flaw() != "":
		v.Condition = Malformed
	case starts.After(now):
		v.Condition = Early
	case v.Ended:
		v.Condition = Expired
	case evidence.Rejected:
		v.Condition = Rejected
	case passed(v.RenewAt, now):
		v.Condition = Due
	}
	return v
}

// Usable reports whether the credential may be handed to a client at now.
func (v Verdict) Usable(now time.Time) bool {
	return !v.Condition.Broken() && !passed(v.UsableUntil, now)
}

func shift(t time.Time, by time.Duration) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(by)
}

func passed(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

// Sooner returns the earlier of two deadlines, of which zero means none.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
