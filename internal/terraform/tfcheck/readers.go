package tfcheck

// Reader is a kubernetes, helm or kubectl provider, and the kubeconfigs that it takes a credential from.
type Reader struct {
	// Name is its local name, with which its resources' types start.
	Name string
	// Files are absolute. Unknown says that it may read others.
	Files   []string
	Unknown bool
}

// Readers lists a root's providers for Kubernetes.
func Readers(in Input) []Reader {
	var readers []Reader
	for _, p := range load(in).providers() {
		r := Reader{Name: p.product, Unknown: !p.sets("host") || !p.hasCredential()}
		if blocks, all := p.cluster.nested("exec"); !all || len(blocks) > 0 && !p.sets("token") {
			// `unwilt credential` reads a kubeconfig on the provider's behalf, and so may a script.
			r.Unknown = true
		}
		if paths := p.kubeconfigPaths(); len(paths.files) > 0 && !p.hasCredential() {
			r.Files, r.Unknown = paths.files, false
		}
		readers = append(readers, r)
	}
	return readers
}
