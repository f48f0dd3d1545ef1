// Package pause keeps the user's pause of background repairs, in a file that nothing else is written to.
package pause

import (
	"os"
	"time"

	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
)

// record is the file's content. The first format of memory.json held the same field.
type record struct {
	Pause *report.Pause `json:"pause"`
}

// Read returns a project's pause, which may be over, or nil.
func Read(dir statedir.Dir) *report.Pause {
	var r record
	if !hasFile(dir) {
		_ = statedir.ReadJSON(dir.Memory(), &r) // a damaged memory has no pause
	} else if statedir.ReadJSON(dir.Pause(), &r) != nil {
		return &report.Pause{} // it may have been a pause, and `resume` mends the file
	}
	return r.Pause
}

// Write stores a pause, or with nil its end.
func Write(dir statedir.Dir, pause *report.Pause) error {
	return statedir.WriteJSON(dir.Pause(), record{pause})
}

// CarryOver moves a pause out of memory.json. It must come before the first write of that file, which drops it.
func CarryOver(dir statedir.Dir) {
	if old := Read(dir); old != nil && !hasFile(dir) {
		_ = Write(dir, old) // if this cannot be written, neither can memory.json
	}
}

func hasFile(dir statedir.Dir) bool {
	_, err := os.Stat(dir.Pause())
	return err == nil
}

// For returns a pause of length d from now, or with 0 one that only a resume ends.
func For(d time.Duration, now time.Time) *report.Pause {
	if d == 0 {
		return &report.Pause{}
	}
	return &report.Pause{Until: now.Add(d).UTC()}
}

// Over reports whether a pause has run out at now.
func Over(pause *report.Pause, now time.Time) bool {
	return pause != nil && !pause.Until.IsZero() && !now.Before(pause.Until)
}
