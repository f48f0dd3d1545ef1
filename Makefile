VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX    ?= $(HOME)/.local
DIST      ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PACKAGES  ?= ./...

TOOLS := $(CURDIR)/.tools/env
GO_TEST = PATH="$(TOOLS)/bin:$$PATH" go run gotest.tools/gotestsum@v1.13.0 --format pkgname -- -timeout 45m -parallel 6

# Most shells do not expand the ~ in `make install PREFIX=~/x`.
home = $(patsubst ~/%,$(HOME)/%,$(1))

.PHONY: build run test test-fast test-long test-cloud test-garden tools lint generate bench install dist feature clean help

build: ## Build bin/unwilt
	scripts/build.sh "$(VERSION)" bin/unwilt

run: build ## Watch the playground, or PROJECT=dir; ARGS go to `unwilt watch`
ifdef PROJECT
	bin/unwilt watch --project "$(call home,$(PROJECT))" $(ARGS)
else
	CGO_ENABLED=0 go build -trimpath -o bin/playground ./examples/playground
	bin/playground -- $(ARGS)
endif

test: ## Run the tests, and name those that lack a tool; ARGS go to `go test`
	@scripts/tools.sh || [ "$$CI" != true ]
	$(GO_TEST) $(ARGS) $(PACKAGES)

test-fast: ## Run the tests of the decisions, with Go alone, and check their coverage
	scripts/test-fast.sh

test-long: ## Run the tests with those that take minutes, and 10,000 seeds of the simulation
	@scripts/tools.sh || [ "$$CI" != true ]
	UNWILT_TEST_LONG=1 $(GO_TEST) -count 1 $(ARGS) ./e2e/
	UNWILT_TEST_GAMES=10000 $(GO_TEST) -count 1 ./internal/sidecar/loop

test-cloud: ## Run the tests with the AWS provider, gcloud and Vault, which it installs; ARGS go to `go test`
	scripts/tools.sh cloud
	UNWILT_TEST_CLOUD=1 $(GO_TEST) -count 1 -parallel 2 -run '^Test(Garden)?Cloud' $(ARGS) ./e2e/

test-garden: ## Run the tests that involve Garden against the garden on PATH; ARGS go to `go test`
	@command -v garden >/dev/null || { echo "There is no garden on PATH. Install Garden 0.14 first." >&2; exit 1; }
	@scripts/tools.sh || [ "$$CI" != true ]
	UNWILT_TEST_GARDEN=real UNWILT_TEST_LONG=1 $(GO_TEST) -count 1 -run '^TestGarden' $(ARGS) ./e2e/ ./gardenbridge/

tools: ## Install the real programs that the tests, the linters and `make dist` use into .tools
	scripts/tools.sh

lint: ## Check formatting, generated code, Go, scripts, workflows and packaging files
	@scripts/tools.sh || [ "$$CI" != true ]
	PATH="$(TOOLS)/bin:$$PATH" scripts/lint.sh

generate: ## Regenerate the dashboard's views, and the copy of docs/findings.md that `explain` prints
	go tool templ generate -path web
	go generate ./internal/report/explain

bench: ## Run the benchmarks, and name those that lack a tool
	@scripts/tools.sh cloud || [ "$$CI" != true ]
	go test -run '^$$' -bench . -timeout 90m $(ARGS) ./e2e/ ./web/

install: build ## Install into PREFIX/bin (default ~/.local/bin)
	@scripts/install.sh bin/unwilt "$(DESTDIR)$(call home,$(PREFIX))/bin"

dist: ## Write archives, packages, SBOMs and the Feature for PLATFORMS, and their checksums, to DIST
	PATH="$(TOOLS)/bin:$$PATH" scripts/dist.sh "$(VERSION)" "$(call home,$(DIST))" $(PLATFORMS)

feature: ## Copy the Dev Container Feature, with its binaries, into PROJECT/.devcontainer
	scripts/feature.sh "$(VERSION)" "$(call home,$(PROJECT))" $(filter linux/%,$(PLATFORMS))

clean: ## Remove what was built; .tools stays
	rm -rf bin dist .playground

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' Makefile
