package main

// gardenCommands are the commands that `init` adds to a Garden project.
const gardenCommands = `kind: Command
name: unwilt-status
description:
  short: Say which token or Terraform output is stale, and why
exec:
  command: [unwilt, status]
---
kind: Command
name: unwilt-fix
description:
  short: Renew tokens and refresh Garden's cached Terraform outputs, without applying anything
exec:
  command: [unwilt, fix]
`
