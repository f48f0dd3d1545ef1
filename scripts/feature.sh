#!/bin/sh
# Usage: feature.sh VERSION PROJECT linux/ARCH...
# A container build sees only a Feature's own folder, so the binaries go into it.
set -eu

version=$1 project=$2
shift 2
if [ ! -d "$project" ]; then
	echo "PROJECT must name your project's folder: make feature PROJECT=path/to/project" >&2
	exit 1
fi
target=$project/.devcontainer/unwilt
scripts/feature-files.sh "$version" "$target" "$@"
for platform; do
	scripts/build.sh "$version" "$target/bin/unwilt-${platform#*/}" "$platform"
done
echo /bin/ >"$target/.gitignore"
echo "Wrote $target. In devcontainer.json, add:"
echo '  "features": { "./unwilt": {} }'
