package kube

import "strconv"

// LivePreInit is the setting of Garden's kubernetes provider that writes the live kubeconfig. On a first deploy, the
// cluster comes to be only just before the provider needs it. Nobody is asked, so it accepts no move to another
// cluster.
const LivePreInit = `preInit: {runScript: '[ -z "$` + LiveVariable + `" ] || unwilt kubeconfig --keep-clusters'}`

// LiveCondition is Garden's template for "LiveVariable names a file of this project". A template cannot ask whether a
// file exists, and local-kubernetes reads its file before preInit. So the variable has to vouch for the file, which
// one from another worktree does not.
const LiveCondition = `${(local.env.` + LiveVariable + ` || "") contains (local.projectPath + "/` + liveFolder + `/")}`

// LiveSetting returns the setting that gives Garden's kubernetes provider its environment's live kubeconfig under
// LiveCondition, and else the fallback. With no fallback the key is then as good as absent, so Garden goes by
// KUBECONFIG.
func LiveSetting(fallback string) string {
	const condition = `$if: '` + LiveCondition + `', $then: '` + liveFolder + `/${environment.name}.` + liveName + `'`
	if fallback == "" {
		return "kubeconfig: {" + condition + "}"
	}
	return "kubeconfig: {" + condition + ", $else: " + strconv.Quote(fallback) + "}"
}
