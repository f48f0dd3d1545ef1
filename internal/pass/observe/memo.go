package observe

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// stamp changes whenever a file does, up to the resolution of its file system's clock.
type stamp struct {
	size, modified, changed int64
	inode                   uint64
}

func stampOf(path string) stamp {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return stamp{}
	}
	return stamp{st.Size, st.Mtim.Nano(), st.Ctim.Nano(), st.Ino}
}

func (s stamp) exists() bool { return s != stamp{} }

func exists(path string) bool { return stampOf(path).exists() }

func (s stamp) time() time.Time { return time.Unix(0, s.modified) }

// racy reports whether the file changed so close to a read that it may change again with the same stamp.
func (s stamp) racy(from, to time.Time) bool {
	tick := 20 * time.Millisecond
	if s.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return s.exists() && s.changed >= from.Add(-tick).UnixNano() && s.changed <= to.Add(tick).UnixNano()
}

// reading is what some files gave when they were last read.
type reading[T any] struct {
	value T
	err   error
	// good is the last value read without an error.
	good    T
	hasGood bool
	// These go by the project's clock, so each is zero until it is first asked for.
	seenAt, failedAt time.Time

	inputs []string
	stamps []stamp
	racy   bool
	used   bool
}

// memo reads files again only when they have changed. Its zero value is ready. It goes by the machine's own clock,
// as file times do.
type memo[T any] struct{ readings map[string]*reading[T] }

// get calls load, which also names the files that it depends on, unless none of them changed.
func (m *memo[T]) get(key string, load func() (T, []string, error)) *reading[T] {
	r := m.peek(key)
	if r == nil {
		r = &reading[T]{racy: true, used: true}
		if m.readings == nil {
			m.readings = map[string]*reading[T]{}
		}
		m.readings[key] = r
	}
	unchanged := func(path string, s stamp) bool { return stampOf(path) == s }
	if r.racy || !slices.EqualFunc(r.inputs, r.stamps, unchanged) {
		r.reload(load)
	}
	return r
}

// file is get for a value that depends on one file.
func (m *memo[T]) file(path string, load func(string) (T, error)) *reading[T] {
	return m.get(path, func() (T, []string, error) {
		value, err := load(path)
		return value, []string{path}, err
	})
}

func (r *reading[T]) reload(load func() (T, []string, error)) {
	start := time.Now()
	r.value, r.inputs, r.err = load()
	stamps := make([]stamp, len(r.inputs))
	r.racy = false
	for i, path := range r.inputs {
		stamps[i] = stampOf(path)
		// A file that went missing during the read has no time to show it.
		vanished := !stamps[i].exists() && i < len(r.stamps) && r.stamps[i].exists()
		r.racy = r.racy || vanished || stamps[i].racy(start, time.Now())
	}
	if !slices.Equal(stamps, r.stamps) {
		r.seenAt = time.Time{}
	}
	r.stamps = stamps
	if r.err == nil {
		r.good, r.hasGood, r.failedAt = r.value, true, time.Time{}
	}
}

// firstSeen returns when the files were first read in their present form.
func (r *reading[T]) firstSeen(now time.Time) time.Time {
	r.seenAt = cmp.Or(r.seenAt, now)
	return r.seenAt
}

// failingSince returns when the errors began, for a reading that has one.
func (r *reading[T]) failingSince(now time.Time) time.Time {
	r.failedAt = cmp.Or(r.failedAt, now)
	return r.failedAt
}

// peek returns the last reading without looking at the files, or nil.
func (m *memo[T]) peek(key string) *reading[T] {
	r := m.readings[key]
	if r != nil {
		r.used = true
	}
	return r
}

// sweep forgets what was not asked for since the last sweep.
func (m *memo[T]) sweep() {
	for key, r := range m.readings {
		if !r.used {
			delete(m.readings, key)
		}
		r.used = false
	}
}

// settlesAt returns the time until which a failure may still be a write in progress, or zero if that has
// passed or there is no earlier value to go on with.
func (r *reading[T]) settlesAt(now time.Time, grace time.Duration) time.Time {
	if r.err == nil || !r.hasGood {
		return time.Time{}
	}
	if until := r.failingSince(now).Add(grace); now.Before(until) {
		return until
	}
	return time.Time{}
}
