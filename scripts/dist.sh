#!/bin/sh
# Usage: dist.sh VERSION FOLDER OS/ARCH...
# Writes one archive per platform, and checksums.txt.
set -eu

version=$1 dist=$2
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$dist" "$stage/archives"
cp LICENSE "$stage/"

for platform; do
	name=unwilt_${version}_${platform%/*}_${platform#*/}.tar.gz
	scripts/build.sh "$version" "$stage/unwilt" "$platform"
	# COPYFILE_DISABLE keeps macOS's ._ files out.
	COPYFILE_DISABLE=1 tar -czf "$stage/archives/$name" -C "$stage" unwilt LICENSE
	echo "$dist/$name"
done

(
	cd "$stage/archives"
	if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi
) >"$stage/checksums.txt"
mv -f "$stage"/archives/*.tar.gz "$stage/checksums.txt" "$dist/"
echo "$dist/checksums.txt"
