package diagnose

// This file is the table of what to do with Garden's cache of a root's outputs. It knows nothing but feedFacts.

// feedFacts is all that the policies go by.
type feedFacts struct {
	// autoApply says that Garden applies the checkout when it finds no valid file.
	autoApply bool
	// hasFile says that Garden has a valid file. differs says that this lacks the right outputs, behindState that it
	// lacks state's, and aging that two thirds of its life are over.
	hasFile, differs, behindState, aging bool
	// writable says that unwilt may write the file.
	writable bool
	// serving says that the right outputs are not what Garden would find in state, and inUse that anyone needs them.
	serving, inUse bool
	// codeChanged says that the code is newer than the file. Under autoApply, edit says what that comes to.
	codeChanged bool
	edit        editVerdict
	// reconfigured says that the provider's own config has changed, so that Garden resolves it again by itself.
	reconfigured bool
	// evicted says that unwilt deleted the file for the code and state as they are, and evictedEarlier that it did
	// so for another version.
	evicted, evictedEarlier bool
	// gardenNeedsFile says that a running Garden has been reloaded, or is about to be.
	gardenNeedsFile bool
	// asked says that the user asked for a refresh, and allowApply that they accept an apply.
	asked, allowApply bool
}

// feedStep is what happens to the file.
type feedStep int

const (
	leave   feedStep = iota
	correct          // write the right outputs into it
	evict            // delete it
	hold             // it is wrong, and can be neither written nor safely deleted
)

// feedReason names a row of the table.
type feedReason string

const (
	nothingToDo    feedReason = "nothing to do"
	leftToGarden   feedReason = "left to Garden"
	wrongOutputs   feedReason = "wrong outputs"
	fileNeeded     feedReason = "file needed"
	fileAging      feedReason = "file aging"
	codeIsNewer    feedReason = "code is newer"
	refreshAsked   feedReason = "refresh asked"
	applyAllowed   feedReason = "apply allowed"
	changedSince   feedReason = "changed since the eviction"
	editIsHarmless feedReason = "edit is harmless"
	servingAsItIs  feedReason = "serving as it is"
)

// policy is one row. The first that applies decides.
type policy struct {
	reason  feedReason
	step    feedStep
	applies func(feedFacts) bool
}

// withoutAutoApply evicts, which costs Garden a plan and no more. But a miss would bring back state's dead token, so
// while a renewed one is served the file is corrected instead, and kept valid.
var withoutAutoApply = []policy{
	{wrongOutputs, correct, func(f feedFacts) bool { return f.serving && f.writable && f.differs }},
	{wrongOutputs, evict, func(f feedFacts) bool { return f.behindState && (!f.serving || !f.writable) }},
	{wrongOutputs, correct, func(f feedFacts) bool { return f.serving && f.inUse && f.differs }},
	{fileNeeded, correct, func(f feedFacts) bool { return f.serving && f.inUse && !f.hasFile }},
	{fileAging, correct, func(f feedFacts) bool { return f.serving && f.inUse && f.aging }},
	{servingAsItIs, leave, func(f feedFacts) bool { return f.serving }},
	{codeIsNewer, evict, func(f feedFacts) bool { return f.codeChanged }},
	{refreshAsked, evict, func(f feedFacts) bool { return f.hasFile && f.asked }},
}

// underAutoApply corrects, because a miss is an apply. It evicts only for the user's own harmless edit, or on
// their word.
var underAutoApply = []policy{
	{leftToGarden, leave, func(f feedFacts) bool { return !f.hasFile && (f.reconfigured || f.evicted) }},
	{applyAllowed, evict, func(f feedFacts) bool {
		return f.allowApply && f.hasFile && (f.edit.needsApply() || f.differs && !f.writable)
	}},
	{wrongOutputs, correct, func(f feedFacts) bool { return f.differs }},
	{changedSince, correct, func(f feedFacts) bool { return !f.hasFile && f.evictedEarlier }},
	{fileNeeded, correct, func(f feedFacts) bool { return !f.hasFile && f.needsValidFile() }},
	{editIsHarmless, evict, func(f feedFacts) bool { return f.hasFile && f.edit == editHarmless }},
	{fileAging, correct, func(f feedFacts) bool { return f.aging && f.needsValidFile() }},
}

func (f feedFacts) needsValidFile() bool { return f.serving && f.inUse || f.gardenNeedsFile }

// decide returns what to do, and why.
func decide(f feedFacts) (feedStep, feedReason) {
	policies := withoutAutoApply
	if f.autoApply {
		policies = underAutoApply
	}
	for _, p := range policies {
		if !p.applies(f) {
			continue
		}
		// An eviction that leads to an apply needs a file that can be put back, should the code change again.
		mustWrite := p.step == correct || p.reason == editIsHarmless
		if mustWrite && !f.writable {
			return hold, p.reason
		}
		return p.step, p.reason
	}
	return leave, nothingToDo
}
