#!/bin/sh
# Runs the tests that need only Go, and fails unless together they cover 85% of each package that decides.
set -eu
cd "${0%/*}/.."

deciding=./internal/credential,./internal/credential/lease,./internal/credential/renew
deciding=$deciding,./internal/pass/diagnose,./internal/pass/learn,./internal/pass/repair
deciding=$deciding,./internal/pass/observe,./internal/sidecar,./internal/sidecar/loop

# With -short, a property test tries a fifth of its cases; `make test` tries them all.
go test -short -count=1 -parallel 8 -coverpkg="$deciding" -coverprofile=.coverage \
	./internal/credential/... ./internal/pass/... ./internal/project/... ./internal/sidecar/...
go run ./scripts/coverage -least 85 -packages "$deciding" .coverage
