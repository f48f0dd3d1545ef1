package notify

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// repairTime is how long the service has to mend an error by itself, before the person hears of it.
const repairTime = 30 * time.Second

// Item is one thing that needs the person.
type Item struct {
	// ID lasts for as long as the finding does. If that comes back, it has another.
	ID string
	// Text is one printable line. It starts with unwilt's name, so that no program takes it for an option.
	Text string
}

// News follows the service's reports, and picks out what needs the person. Its zero value is ready.
type News struct{ open map[string]*story }

type story struct {
	id    string
	since time.Time
	told  bool
}

// Update returns all that needs the person now, logins first, and the part of it that is new. While a report is not
// settled, a finding that it lacks is not taken to be over.
func (n *News) Update(r report.Report, settled bool) (all, fresh []Item) {
	present := map[string]*story{}
	var pressing []report.Finding
	for _, f := range loginsFirst(r.Findings) {
		key := storyKey(f)
		if present[key] != nil || f.Severity == report.Info || f.Severity == report.Warning && !f.AboutLogin() {
			continue
		}
		present[key] = n.open[key]
		if present[key] == nil {
			present[key] = &story{id: rand.Text()[:8], since: r.CheckedAt}
		}
		repairing := f.Automatic && !r.Observing && r.Pause == nil
		if !repairing || r.CheckedAt.Sub(present[key].since) >= repairTime {
			pressing = append(pressing, f)
		}
	}
	for _, f := range pressing {
		s := present[storyKey(f)]
		item := Item{ID: s.id, Text: headline(f, len(pressing)-1)}
		all = append(all, item)
		if !s.told {
			fresh, s.told = append(fresh, item), true
		}
	}
	if !settled {
		maps.Copy(present, n.open)
	}
	n.open = present
	return all, fresh
}

func loginsFirst(findings []report.Finding) []report.Finding {
	logins := slices.DeleteFunc(slices.Clone(findings), func(f report.Finding) bool { return !f.AboutLogin() })
	return append(logins, slices.DeleteFunc(slices.Clone(findings), report.Finding.AboutLogin)...)
}

// storyKey makes one story of all the users that one login would mend.
func storyKey(f report.Finding) string {
	if f.AboutLogin() && f.Command() != "" {
		return string(f.Code) + " " + f.Command()
	}
	return f.Key()
}

// headline ends with the command, so that it is easy to copy.
func headline(f report.Finding, others int) string {
	name := "unwilt: "
	if others > 0 {
		name = fmt.Sprintf("unwilt (and %d more): ", others)
	}
	return name + report.Printable(f.Brief())
}
