// Package fakegarden stands in for the parts of Garden 0.14 that unwilt meets: the terraform provider with its
// status cache, exec deploys, the list of running processes, and the API of `garden serve`. The tests and the
// playground share it. It shares no code with gardenbridge, so that one mistake cannot hide in both.
//
// e2e/garden_conformance_test.go holds it to the real program. It fails on a template that it does not know, and
// ignores every provider but terraform.
package fakegarden
