package diagnose

import "testing"

// feedEveryFacts yields every combination of facts that a snapshot can give.
func feedEveryFacts(yield func(feedFacts) bool) {
	var f feedFacts
	flags := []*bool{
		&f.autoApply, &f.hasFile, &f.differs, &f.behindState, &f.aging, &f.writable, &f.serving, &f.inUse, &f.codeChanged,
		&f.deadToken, &f.asked, &f.skipApply,
	}
	for bits := range 1 << len(flags) {
		for i, flag := range flags {
			*flag = bits>>i&1 == 1
		}
		if !f.hasFile && (f.differs || f.behindState || f.aging || f.codeChanged || f.asked) {
			continue
		}
		if !yield(f) {
			return
		}
	}
}

func TestNoPolicyBreaksAPromiseAboutGardensCache(t *testing.T) {
	promises := map[string]func(feedFacts, feedStep) bool{
		"a file that may not be written is not": func(f feedFacts, step feedStep) bool {
			return f.writable || step != correct && step != redate
		},
		"only a file that is there is evicted or corrected": func(f feedFacts, step feedStep) bool {
			return f.hasFile || step != evict && step != correct
		},
		"under autoApply, no apply is moved but on the person's word": func(f feedFacts, step feedStep) bool {
			return !f.autoApply || step != evict && (step != redate || f.skipApply)
		},
		"no file is kept alive with a dead token in it": func(f feedFacts, step feedStep) bool {
			return f.autoApply || !f.deadToken || step != redate
		},
		"under autoApply, wrong outputs are never left": func(f feedFacts, step feedStep) bool {
			return !f.autoApply || !f.differs || step != leave
		},
		"a renewed token is not thrown away": func(f feedFacts, step feedStep) bool {
			return f.autoApply || !f.serving || !f.writable || step != evict
		},
	}
	for name, kept := range promises {
		for f := range feedEveryFacts {
			if step, reason := decide(f); !kept(f, step) {
				t.Errorf("%s: broken by %q for %+v", name, reason, f)
				break
			}
		}
	}
}
