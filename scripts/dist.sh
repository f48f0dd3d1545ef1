#!/bin/sh
# Usage: dist.sh VERSION FOLDER OS/ARCH...
# Has GoReleaser build a release's files, and moves them to FOLDER. It publishes nothing.
set -eu

VERSION=$1 dist=$2
shift 2
PACKAGE_VERSION=$(scripts/package-version.sh "$VERSION")
export VERSION PACKAGE_VERSION
for tool in goreleaser syft; do
	if ! command -v "$tool" >/dev/null; then
		echo "$tool is not installed. Install it, or run: make tools" >&2
		exit 1
	fi
done

# GoReleaser wants an empty folder to write to, and FOLDER may hold the user's own files.
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022
ln -s "$PWD" "$stage/source"
scripts/feature-files.sh "$VERSION" "$stage/feature" "$@"
CGO_ENABLED=0 go run -trimpath -tags manuals -ldflags "-s -w -X main.version=$VERSION" ./cmd/unwilt "$stage"
gzip -9n "$stage"/man/*.1

# GoReleaser's targets take no template. Without a Linux one there is nothing for the packages or the Feature to hold.
edits="s/^    targets: .*/    targets: [$(echo "$*" | tr '/ ' '_,')]/"
case $* in
*linux/*) ;;
*) edits="$edits; /^  - id: feature$/,/^$/d; /^nfpms:$/,/^$/d" ;;
esac
sed "$edits" .goreleaser.yaml >"$stage/.goreleaser.yaml"
(cd "$stage" && goreleaser release --snapshot)

mkdir -p "$dist"
{
	cut -d ' ' -f 3- "$stage/dist/checksums.txt"
	echo checksums.txt
} | while read -r name; do
	mv -f "$stage/dist/$name" "$dist/"
	echo "$dist/$name"
done
