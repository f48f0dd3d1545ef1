package copies

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unwilt/unwilt/internal/credential"
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/overlay"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/project/config"
	"github.com/unwilt/unwilt/internal/project/statedir"
	"github.com/unwilt/unwilt/internal/report"
	"github.com/unwilt/unwilt/internal/system/textfile"
)

// file is a token in a file that Terraform has rendered, such as a .env or a Docker config. It is renewed in place.
type file struct {
	*snapshot.RenderedFile
	s    *snapshot.Snapshot
	root *snapshot.Root
	copy *snapshot.Copy
}

func inFiles(s *snapshot.Snapshot) (found []*snapshot.Copy) {
	for _, r := range s.Roots {
		for _, rendered := range r.Rendered {
			f := file{RenderedFile: rendered, s: s, root: r, copy: held(s, r, rendered.Holder)}
			if rendered.Held.Token.Empty() || f.isAnothers() {
				continue
			}
			c, where := f.copy, s.Paths.Show(rendered.File)
			c.ID, c.Name, c.Place = where+"#"+rendered.Source.Address, where, f
			c.Shown = report.Copy{Place: report.InRendered, Where: where}
			f.date()
			c.ByApply = s.Config.RenderedFiles == config.LeaveRendered
			found = append(found, c)
		}
	}
	return found
}

// date goes by state for a token of which nothing else is known, since that is no newer than state's.
func (f file) date() {
	c, hints := f.copy, f.copy.Hints
	c.Credential.Token, hints.Appeared = f.Held.Token, f.ModTime
	if f.Held.Token.Equal(f.Token) {
		hints.Appeared = credential.Sooner(f.ModTime, f.root.WrittenAt)
	}
	if f.Held.Token.Equal(f.Token) || f.s.Memory.Sightings[c.Fingerprint()].ExpiresAt.IsZero() {
		hints.ExpiresAt = f.Source.ExpiresAt
	}
	c.Info = f.s.Memory.Date(c.Credential, hints, f.s.Time)
}

// isOwn reports whether the file's token is known to come from this root's source.
func (f file) isOwn() bool {
	seen := f.s.Memory.Sightings[f.Held.Token.Fingerprint()]
	return f.Held.Token.Equal(f.Token) || slices.Contains(seen.From, f.copy.Token.Key())
}

// isAnothers reports whether another workspace or root has rendered the file since. Its other values are then that
// one's too, and this root's token does not belong beside them.
func (f file) isAnothers() bool {
	if f.isOwn() {
		return false
	}
	for _, r := range f.s.Roots {
		for _, h := range r.Holders() {
			if h.Token.Equal(f.Held.Token) {
				return true
			}
		}
	}
	return len(f.s.Memory.Sightings[f.Held.Token.Fingerprint()].From) > 0
}

func (f file) Symptom(trouble string) report.Finding {
	finding := report.CopyExpired.Finding(f.copy.Name, f.Source.Address,
		fmt.Sprintf("This file, which Terraform renders as %s, holds a token that %s.", f.Address, trouble))
	if f.Obstacle() != "" {
		finding.Severity = report.Warning
	}
	return finding
}

func (f file) Obstacle() string {
	switch {
	case f.copy.ByApply:
		return snapshot.ErrLeft.Error()
	case !f.isOwn() && !f.Held.Unedited:
		return "the file differs from what this state rendered, and nothing shows that its token came from there"
	case f.ReadOnly != nil && !errors.Is(f.ReadOnly, kube.ErrProtected):
		return "the file cannot be written: " + f.ReadOnly.Error()
	default:
		return ""
	}
}

// Put changes the token and what came with it, and no other byte.
func (f file) Put(ctx context.Context, dir statedir.Dir, fresh snapshot.Fresh) error {
	before, err := textfile.Read(f.File, snapshot.MaxRenderedSize)
	if err != nil {
		return kube.ErrChanged // the next pass says what has become of it
	}
	text := string(textfile.Decode(before))
	now := f.In(text)
	if !now.Token.Equal(f.Held.Token) || f.root.Root.Busy() {
		return kube.ErrChanged
	}
	renewed := now.Renewed(text, fresh.Minted)
	if !f.In(renewed).Token.Equal(fresh.Token) {
		return fmt.Errorf("the token in %s is not where Terraform put it, so a new one could not be found again", f.copy.Name)
	}
	after, err := textfile.EncodingOf(before).Encode([]byte(renewed))
	if err != nil {
		return err
	}
	// `apply -refresh-only` drops an edited file from state.
	remembered := overlay.Remember(f.root.State, f.s.UsedByGarden(f.root))
	if !remembered.Equal(f.root.Overlay.Rendered) {
		err = overlay.Update(ctx, dir, overlay.Path(dir, f.root.Key()), func(o *overlay.Overlay) { o.Rendered = remembered })
	}
	if err == nil {
		err = kube.Replace(ctx, f.File, before, after)
	}
	if err != nil && !errors.Is(err, kube.ErrChanged) {
		err = fmt.Errorf("cannot write %s: %w", f.copy.Name, err)
	}
	return err
}
