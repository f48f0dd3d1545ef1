package credential_test

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/rig/seed"
	"github.com/unwilt/unwilt/internal/system/secret"
)

var issued = time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)

func bearer(token string) credential.Credential {
	return credential.Credential{Token: secret.New(token)}
}

func living(lifetime time.Duration) credential.Credential {
	claims := fmt.Appendf(nil, `{"nbf":%d,"exp":%d}`, issued.Unix(), issued.Add(lifetime).Unix())
	return bearer("e30." + base64.RawURLEncoding.EncodeToString(claims) + ".c2ln")
}

func TestTheJudge(t *testing.T) {
	const minute, never = time.Minute, time.Duration(0)
	hour, opaque := living(time.Hour), bearer("opaque")
	for sentence, c := range map[string]struct {
		credential       credential.Credential
		age, skew, every time.Duration
		rejected         bool
		want             credential.Condition
		// next is the age at which the condition changes.
		next time.Duration
	}{
		"it works until two thirds of its life": {credential: hour, age: 39 * minute, next: 40 * minute},
		"then it is due":                        {credential: hour, age: 40 * minute, want: credential.Due, next: time.Hour},
		"at its very end it has expired":        {credential: hour, age: time.Hour, want: credential.Expired},
		"a start within the leeway is none":     {credential: hour, age: -minute, next: 40 * minute},
		"a later start is early": {
			credential: hour, age: -2 * minute, want: credential.Early, next: -minute,
		},
		"the server's no beats its dates": {
			credential: hour, rejected: true, want: credential.Rejected, next: 40 * minute,
		},
		"expiry explains a rejection": {credential: hour, age: 61 * minute, rejected: true, want: credential.Expired},
		"a wrong clock explains one too": {
			credential: hour, age: -time.Hour, rejected: true, want: credential.Early, next: -minute,
		},
		"a server that is behind gives it longer": {credential: hour, age: 90 * minute, skew: -time.Hour, next: 100 * minute},
		"one that is ahead does not shorten it":   {credential: hour, age: 30 * minute, skew: time.Hour, next: 40 * minute},
		"one that is ahead lets it start sooner":  {credential: hour, age: -time.Hour, skew: time.Hour, next: 40 * minute},
		"an estimate is by our clock, whatever the server's": {
			credential: bearer("ya29.made-up"), age: 61 * minute, skew: -time.Hour, want: credential.Expired,
		},
		"with no end it works for good": {credential: opaque, age: 1000 * time.Hour, next: never},
		"every makes it due, and never expired": {
			credential: opaque, age: 1000 * time.Hour, every: time.Hour, want: credential.Due,
		},
		"every does not put a renewal off": {credential: hour, every: 2 * time.Hour, next: 40 * minute},
		"none is missing":                  {rejected: true, want: credential.Missing},
		"a pasted newline is malformed":    {credential: bearer("opaque\n"), rejected: true, want: credential.Malformed},
	} {
		now := issued.Add(c.age)
		info := c.credential.Inspect(credential.Hints{Appeared: issued, Every: c.every}, now)
		got := credential.Judge(c.credential, info, credential.Evidence{Rejected: c.rejected, Skew: c.skew}, now)
		var next time.Time
		if c.next != never {
			next = issued.Add(c.next)
		}
		if got.Condition != c.want || !got.Next.Equal(next) {
			t.Errorf("%s: condition %d until %s, want %d until %s", sentence, got.Condition, got.Next, c.want, next)
		}
	}
}

func TestAVerdictHoldsUntilItsNextAndIsDueBeforeItIsUnusable(t *testing.T) {
	seed.Check(t, func(t *rapid.T) {
		seconds := func(name string, from, to int) time.Duration {
			return time.Duration(rapid.IntRange(from, to).Draw(t, name)) * time.Second
		}
		c, evidence := living(seconds("lifetime", 1, 7200)), credential.Evidence{Skew: seconds("skew", -7200, 7200)}
		judge := func(now time.Time) credential.Verdict {
			return credential.Judge(c, c.Inspect(credential.Hints{}, now), evidence, now)
		}
		now := issued.Add(seconds("age", -9000, 15000))
		v := judge(now)
		if !v.UsableUntil.Before(v.ExpiresAt) || v.UsableUntil.Before(v.RenewAt) || v.Usable(v.UsableUntil) {
			t.Fatalf("its times are out of order: %+v", v)
		}
		if v.Next.IsZero() != (v.Condition == credential.Expired) {
			t.Fatalf("only an expired one stays as it is: %+v", v)
		}
		if !v.Next.IsZero() && (judge(v.Next.Add(-1)).Condition != v.Condition || judge(v.Next).Condition == v.Condition) {
			t.Fatalf("the condition does not change at Next: %+v", v)
		}
	})
}
