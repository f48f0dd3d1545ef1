package main

// gardenCommands are the commands that `init` adds to a Garden project. Teammates without unwilt get them too.
const gardenCommands = `kind: Command
name: unwilt-status
description:
  short: Say which token or Terraform output is stale, and why
exec:
  command:
    - sh
    - -c
    # "garden dev" draws over the last five lines, so blank ones follow.
    - |
      if command -v unwilt >/dev/null; then unwilt status; else echo "unwilt is not installed."; fi
      code=$?; printf "\n\n\n\n\n\n"; exit $code
---
kind: Command
name: unwilt-fix
description:
  short: Renew tokens and refresh Garden's cached Terraform outputs, without applying anything
exec:
  command:
    - sh
    - -c
    - |
      if command -v unwilt >/dev/null; then unwilt fix; else echo "unwilt is not installed."; false; fi
      code=$?; printf "\n\n\n\n\n\n"; exit $code
`
