package observe

import (
	"github.com/unwilt/unwilt/internal/kube"
	"github.com/unwilt/unwilt/internal/pass/snapshot"
	"github.com/unwilt/unwilt/internal/system/textfile"
	"github.com/unwilt/unwilt/internal/terraform"
)

// renderedReader reads the files, other than kubeconfigs, into which the roots in use have rendered a token.
type renderedReader struct{ files memo[terraform.Held] }

func (f *renderedReader) read(d draft) {
	defer f.files.sweep()
	for _, r := range d.Roots {
		for _, h := range r.Holders() {
			if !r.Active || h.File == "" {
				continue
			}
			d.watch(h.File)
			read := f.files.get(string(h.Digest()), func() (terraform.Held, []string, error) {
				text, err := textfile.ReadText(h.File, snapshot.MaxRenderedSize)
				return h.In(string(text)), []string{h.File}, err
			})
			if read.err == nil {
				r.Rendered = append(r.Rendered, &snapshot.RenderedFile{
					Holder: h, Held: read.value, ModTime: read.stamps[0].time(), ReadOnly: kube.CheckWritable(h.File),
				})
			} else if read.stamps[0].exists() {
				d.fault(snapshot.RenderedUnreadable, d.Paths.Show(h.File), "", read.err.Error())
			}
		}
	}
}
