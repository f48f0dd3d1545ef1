#!/bin/sh
# Usage: build.sh VERSION FILE [OS/ARCH]
# Builds the static unwilt binary. .goreleaser.yaml has the same flags.
set -eu

if [ $# -gt 2 ]; then
	export GOOS="${3%/*}" GOARCH="${3#*/}"
fi
CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$1" -o "$2" ./cmd/unwilt
