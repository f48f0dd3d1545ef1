#!/bin/sh
# Usage: package-version.sh VERSION
# Prints the version in the form that package managers and Features demand: 1.2.3 for v1.2.3 and for a commit after
# that tag, 1.2.3-rc1 for v1.2.3-rc1, and 0.0.0 for anything that names no release.
set -eu

printf '%s\n' "$1" | sed -E 's/^v//; s/-dirty$//; s/-[0-9]+-g[0-9a-f]+$//' |
	grep -Ex '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?' || echo 0.0.0
