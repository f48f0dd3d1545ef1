#!/bin/sh
# Usage: feature-files.sh VERSION FOLDER OS/ARCH...
# Writes all of the Feature but its binaries. The notices cover the platforms named, and lie beside the binaries.
set -eu

version=$(scripts/package-version.sh "$1") folder=$2
shift 2
mkdir -p "$folder/bin"
sed "s/^  \"version\": .*/  \"version\": \"$version\",/" features/unwilt/devcontainer-feature.json \
	>"$folder/devcontainer-feature.json"
cp features/unwilt/install.sh LICENSE "$folder/"
CGO_ENABLED=0 go run -trimpath ./scripts/notices ./cmd/unwilt "$@" >"$folder/bin/THIRD-PARTY-NOTICES.txt"
