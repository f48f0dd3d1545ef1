package kube

// hasHiddenACL is false on Linux, where an ACL is one of the extended attributes.
func hasHiddenACL(string) bool { return false }
