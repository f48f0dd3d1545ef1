#!/usr/bin/env bash
# Runs every static check, and fails if any does or lacks its tool. It changes no file.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

# Its cache keeps findings with their paths, so a shared one would report those of another checkout.
export GOLANGCI_LINT_CACHE="$PWD/.tools/lint-cache"

failed=()
check() {
	echo "== $1"
	"${@:2}" || failed+=("$1")
}

formatted() {
	local files
	files=$(git ls-files -z --cached --others --exclude-standard '*.go' | xargs -0 gofmt -l) || return
	[[ -z $files ]] || { echo "Not formatted: $files"; return 1; }
}

# `go tool` would ignore -trimpath, and so compile the standard library a second time.
views_current() {
	local copy
	copy=$(mktemp -d) || return
	cp -R web "$copy/" && cp go.mod "$copy/" && find "$copy" -name '*_templ.go' -delete &&
		go run github.com/a-h/templ/cmd/templ generate -path "$copy/web" && diff -r web "$copy/web"
	local status=$?
	rm -rf "$copy"
	((status == 0)) || echo "Run: make generate"
	return "$status"
}

scripts_sound() {
	git ls-files -z --cached --others --exclude-standard '*.sh' .ci/run | xargs -0 shellcheck
}

check "gofmt" formatted
check "go mod tidy" go mod tidy -diff
check "generated views" views_current
check "go vet" go vet -tags manuals ./...
check "go vet for macOS" go run ./scripts/crossvet darwin arm64
check "golangci-lint" golangci-lint run --build-tags manuals ./...
check "shellcheck" scripts_sound
check "workflows" actionlint
check ".goreleaser.yaml" goreleaser check
check "docker-compose.yml" env PROJECT="$PWD/examples/devcontainer" docker-compose config --quiet

if ((${#failed[@]})); then
	printf 'Failed: %s\n' "${failed[@]}"
	exit 1
fi
