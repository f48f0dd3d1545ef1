# Run this with `make dist`: scripts/dist.sh sets the variables and the targets, and runs GoReleaser in a folder that
# holds the generated feature/, completions/ and man/, and the checkout as source/.
version: 2
project_name: unwilt

# Every build is a snapshot, so that any commit can be packaged, and a release is built as the tests build it.
snapshot:
  version_template: "{{ .Env.PACKAGE_VERSION }}"

builds:
  - dir: source
    main: ./cmd/unwilt
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    # The same as in scripts/build.sh.
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Env.VERSION }}"]
    hooks:
      post:
        - '{{ if eq .Os "linux" }}cp "{{ .Path }}" feature/bin/unwilt-{{ .Arch }}{{ else }}true{{ end }}'

archives:
  - id: archive
    name_template: &name "unwilt_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}"
    builds_info: &root { owner: root, group: root }
    files:
      - { src: source/LICENSE, strip_parent: true, info: *root }
      - { src: &notices feature/bin/THIRD-PARTY-NOTICES.txt, strip_parent: true, info: *root }
      - { src: completions/*, dst: completions, info: *root }
      - { src: man/*, dst: man, info: *root }

  - id: feature
    meta: true
    # A dev-container tool accepts a Feature's archive only under this name.
    name_template: devcontainer-feature-unwilt
    formats: [tgz]
    files:
      - { src: feature, dst: ., info: *root }

nfpms:
  - file_name_template: *name
    formats: [deb, rpm, apk]
    maintainer: The unwilt maintainers
    homepage: https://github.com/unwilt/unwilt
    license: Apache-2.0
    section: devel
    description: |-
      Keep tokens and Terraform outputs fresh for Garden and kubectl
      unwilt watches the copies of tokens and outputs in Terraform state, kubeconfig
      files and Garden's cache, and repairs the stale one. It never applies anything.
    contents:
      - { src: source/LICENSE, dst: /usr/share/licenses/unwilt/LICENSE }
      - { src: source/LICENSE, dst: /usr/share/doc/unwilt/copyright, packager: deb }
      - { src: *notices, dst: /usr/share/licenses/unwilt/THIRD-PARTY-NOTICES.txt }
      - { src: man/*, dst: /usr/share/man/man1/ }
      - { src: completions/unwilt.bash, dst: /usr/share/bash-completion/completions/unwilt }
      - { src: completions/unwilt.fish, dst: /usr/share/fish/vendor_completions.d/unwilt.fish }
      - { src: &zsh completions/_unwilt, dst: /usr/share/zsh/vendor-completions/_unwilt, packager: deb }
      - { src: *zsh, dst: /usr/share/zsh/site-functions/_unwilt, packager: rpm }
      - { src: *zsh, dst: /usr/share/zsh/site-functions/_unwilt, packager: apk }

sboms:
  - artifacts: binary
    documents: ["unwilt_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}.spdx.json"]
    args: [$artifact, --source-name, unwilt, --source-version, "{{ .Env.VERSION }}", --output, spdx-json=$document]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: checksums.txt

# The release workflow publishes the files, with its notes from CHANGELOG.md.
release:
  disable: true
changelog:
  disable: true
