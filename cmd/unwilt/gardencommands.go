package main

// gardenCommands are the commands that `init` adds to a Garden project.
const gardenCommands = `kind: Command
name: unwilt-status
description:
  short: Say which token or Terraform output is stale, and why
exec:
  # "garden dev" draws over the last five lines, so blank ones follow.
  command: [sh, -c, 'unwilt status; code=$?; printf "\n\n\n\n\n\n"; exit $code']
---
kind: Command
name: unwilt-fix
description:
  short: Renew tokens and refresh Garden's cached Terraform outputs, without applying anything
exec:
  command: [sh, -c, 'unwilt fix; code=$?; printf "\n\n\n\n\n\n"; exit $code']
`
