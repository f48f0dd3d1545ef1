name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          check-latest: true
          cache: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - name: Take this version's section from the changelog
        run: |
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { within = ($2 == version); next } within' CHANGELOG.md \
            >"$RUNNER_TEMP/notes.md"
          if ! grep -q . "$RUNNER_TEMP/notes.md"; then
            echo "CHANGELOG.md has no section headed '## ${GITHUB_REF_NAME#v}'." >&2
            exit 1
          fi
      - run: make tools
      - run: make dist VERSION="${GITHUB_REF_NAME#v}"

      # This comes first because it can be run again: it skips a version that is already there.
      - name: Publish the Feature
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          mkdir -p "$RUNNER_TEMP/features/unwilt"
          tar -xzf dist/devcontainer-feature-unwilt.tgz -C "$RUNNER_TEMP/features/unwilt"
          .tools/node/node_modules/.bin/devcontainer features publish "$RUNNER_TEMP/features" \
            --registry ghcr.io --namespace "${GITHUB_REPOSITORY,,}"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file "$RUNNER_TEMP/notes.md" dist/*
