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
	// serving says that the right outputs are not what Garden would find in state, inUse that anyone needs them, and
	// deadToken that a token in them has ended.
	serving, inUse, deadToken bool
	// codeChanged says that the code is newer than the file.
	codeChanged bool
	// asked says that the user asked for a refresh, and skipApply for a file in place of an apply.
	asked, skipApply bool
}

// feedStep is what happens to the file.
type feedStep int

const (
	leave   feedStep = iota
	correct          // write the right outputs into it, and keep its time
	redate           // write them with a whole lifetime, also where there is no file
	evict            // delete it
	hold             // it is wrong, and can be neither written nor safely deleted
)

// feedReason names a row of the table.
type feedReason string

const (
	nothingToDo   feedReason = "nothing to do"
	wrongOutputs  feedReason = "wrong outputs"
	fileNeeded    feedReason = "file needed"
	fileAging     feedReason = "file aging"
	codeIsNewer   feedReason = "code is newer"
	refreshAsked  feedReason = "refresh asked"
	applySkipped  feedReason = "apply skipped"
	servingAsItIs feedReason = "serving as it is"
)

// policy is one row. The first that applies decides.
type policy struct {
	reason  feedReason
	step    feedStep
	applies func(feedFacts) bool
}

// withoutAutoApply evicts, which costs Garden a plan and no more. But a miss would bring back state's dead token, so
// while a renewed one is served the file is written instead, and kept valid for as long as that token works.
var withoutAutoApply = []policy{
	{wrongOutputs, correct, func(f feedFacts) bool { return f.serving && f.writable && f.differs && f.deadToken }},
	{wrongOutputs, redate, func(f feedFacts) bool { return f.serving && f.writable && f.differs }},
	{wrongOutputs, evict, func(f feedFacts) bool { return f.behindState && (!f.serving || !f.writable) }},
	{wrongOutputs, hold, func(f feedFacts) bool { return f.serving && f.inUse && f.differs }},
	{fileNeeded, redate, func(f feedFacts) bool { return f.worthKeeping() && !f.hasFile }},
	{fileAging, redate, func(f feedFacts) bool { return f.worthKeeping() && f.aging }},
	{servingAsItIs, leave, func(f feedFacts) bool { return f.serving }},
	{codeIsNewer, evict, func(f feedFacts) bool { return f.codeChanged }},
	{refreshAsked, evict, func(f feedFacts) bool { return f.hasFile && f.asked }},
}

// underAutoApply changes the values in the file: never its time, and never whether there is one, because a miss is an
// apply. The exceptions are the person's word, here and in allowedApply.
var underAutoApply = []policy{
	{applySkipped, redate, func(f feedFacts) bool { return f.skipApply }},
	{wrongOutputs, correct, func(f feedFacts) bool { return f.differs }},
}

func (f feedFacts) worthKeeping() bool { return f.serving && f.inUse && !f.deadToken }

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
		if (p.step == correct || p.step == redate) && !f.writable {
			return hold, p.reason
		}
		return p.step, p.reason
	}
	return leave, nothingToDo
}
