version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - gocyclo
    - intrange
    - lll
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # The flow is observe, link, learn, diagnose, repair; see CONTRIBUTING.md.
    depguard:
      rules:
        observe:
          files: ["**/internal/pass/observe/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/pass/link, desc: &observe "observe only reads"}
            - {pkg: github.com/unwilt/unwilt/internal/pass/learn, desc: *observe}
            - {pkg: github.com/unwilt/unwilt/internal/pass/diagnose, desc: *observe}
            - {pkg: github.com/unwilt/unwilt/internal/pass/action, desc: *observe}
            - {pkg: github.com/unwilt/unwilt/internal/pass/repair, desc: *observe}
        link:
          files: ["**/internal/pass/link/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/pass/observe, desc: &link "link works on what was read"}
            - {pkg: github.com/unwilt/unwilt/internal/pass/learn, desc: *link}
            - {pkg: github.com/unwilt/unwilt/internal/pass/diagnose, desc: *link}
            - {pkg: github.com/unwilt/unwilt/internal/pass/action, desc: *link}
            - {pkg: github.com/unwilt/unwilt/internal/pass/repair, desc: *link}
        learn:
          files: ["**/internal/pass/learn/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/pass/observe, desc: &learn "learn is given the snapshot and the outcomes"}
            - {pkg: github.com/unwilt/unwilt/internal/pass/link, desc: *learn}
            - {pkg: github.com/unwilt/unwilt/internal/pass/diagnose, desc: *learn}
            - {pkg: github.com/unwilt/unwilt/internal/pass/repair, desc: *learn}
        diagnose:
          files: ["**/internal/pass/diagnose/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/pass/observe, desc: &diagnose "diagnose is given the snapshot, and only proposes"}
            - {pkg: github.com/unwilt/unwilt/internal/pass/link, desc: *diagnose}
            - {pkg: github.com/unwilt/unwilt/internal/pass/learn, desc: *diagnose}
            - {pkg: github.com/unwilt/unwilt/internal/pass/repair, desc: *diagnose}
            - {pkg: github.com/unwilt/unwilt/internal/credential/renew, desc: *diagnose}
            - {pkg: github.com/unwilt/unwilt/internal/credential/vault, desc: *diagnose}
        pure:
          files: ["**/internal/pass/link/**", "**/internal/pass/learn/**", "**/internal/pass/diagnose/**", "**/internal/pass/guard/**", "**/internal/credential/*.go", "!$test"]
          deny:
            - {pkg: os, desc: &pure "a decision reads no file, runs no program and asks no server"}
            - {pkg: syscall, desc: *pure}
            - {pkg: net/http, desc: *pure}
            - {pkg: github.com/unwilt/unwilt/internal/system/command, desc: *pure}
            - {pkg: github.com/unwilt/unwilt/internal/project$, desc: *pure}
            - {pkg: github.com/unwilt/unwilt/internal/project/statedir, desc: *pure}
        steps:
          files: ["**/internal/pass/repair/**", "**/internal/pass/snapshot/**", "**/internal/pass/action/**", "**/internal/pass/memory/**", "**/internal/pass/overlay/**", "**/internal/pass/pause/**", "**/internal/credential/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/pass/observe, desc: &steps "only sidecar calls the steps of a pass"}
            - {pkg: github.com/unwilt/unwilt/internal/pass/link, desc: *steps}
            - {pkg: github.com/unwilt/unwilt/internal/pass/learn, desc: *steps}
            - {pkg: github.com/unwilt/unwilt/internal/pass/diagnose, desc: *steps}
            - {pkg: github.com/unwilt/unwilt/internal/pass/repair, desc: *steps}
        below:
          files: ["**/internal/kube/**", "**/internal/terraform/**", "**/internal/project/**", "**/internal/report/**", "**/internal/system/**", "**/internal/output/**", "**/gardenbridge/**", "**/store/**", "**/watcher/**", "**/web/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/pass, desc: "a pass uses this package, not the other way round"}
        sidecar:
          files: ["**/internal/pass/**", "**/internal/credential/**", "**/internal/kube/**", "**/internal/terraform/**", "**/internal/project/**", "**/internal/report/**", "**/internal/system/**", "**/internal/output/**", "**/gardenbridge/**", "**/store/**", "**/watcher/**", "**/web/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/sidecar, desc: "only commands start the engine"}
        terraform:
          files: ["**/internal/terraform/*.go", "**/internal/terraform/tfcode/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/terraform/tfcheck, desc: "what both need belongs in tfcode"}
        rig:
          files: ["$all", "!**/internal/rig/**", "!**/examples/**", "!$test"]
          deny:
            - {pkg: github.com/unwilt/unwilt/internal/rig, desc: "the rig is for tests"}
    gocyclo:
      min-complexity: 15
    lll:
      line-length: 120
      tab-width: 1
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: lax
    presets:
      - std-error-handling
    rules:
      - path: _test\.go$|^internal/terraform/tfcheck/
        linters: [gocyclo, lll]
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
  timeout: 15m
