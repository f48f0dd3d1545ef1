package terraform

import (
	"context"
	"errors"

	"github.com/unwilt/unwilt/internal/system/secret"
	"github.com/unwilt/unwilt/internal/terraform/outputs"
)

// Action is what an apply would do to a resource or an output.
type Action string

// The actions. Moving, importing and forgetting count as Update.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
)

// Review is what an apply would change.
type Review struct {
	Changes []Change
	// Outputs are the planned values of the changed outputs, where those are known.
	Outputs outputs.Set
}

// Change is one change in a plan.
type Change struct {
	// Address is "output.NAME" for an output, and Output is then the name.
	Address, Output string
	Action          Action
	// Routine says that every plan of the unedited stack holds it.
	Routine bool
	// RendersFile says that it is a local_file or a local_sensitive_file.
	RendersFile bool
	// Unknown marks an output whose value is known only after the apply.
	Unknown bool
	// Forcing are the attributes that force a replacement.
	Forcing []string
	// Digest is the same for the same pending change in two plans, whatever their tokens.
	Digest secret.Fingerprint
}

// Review plans, and classifies the changes. Without refresh it is the plan that Garden makes. tokens are the
// sources that state shows.
func (run Runner) Review(context.Context, Root, bool, []*Source) (Review, error) {
	return Review{}, errors.New("plans cannot be reviewed yet")
}
