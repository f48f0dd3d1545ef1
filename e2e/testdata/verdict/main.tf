# One workspace for each environment. Every kubeconfig has the same names in it, so only the cluster tells them apart.
variable "clusters" { type = map(object({ server = string, ca = string })) }
variable "mint" { type = list(string) }
variable "file" {
  description = "Where the kubeconfig is written, with ENV for the workspace; empty for nowhere."
  type        = string
}
variable "work" {
  description = "A shell command that the apply runs while the kubeconfig is gone."
  default     = ""
}

data "external" "token" { program = var.mint }

locals {
  cluster = var.clusters[terraform.workspace]
  kubeconfig = yamlencode({
    apiVersion      = "v1"
    kind            = "Config"
    current-context = "main"
    clusters        = [{ name = "main", cluster = { server = local.cluster.server, certificate-authority-data = base64encode(local.cluster.ca) } }]
    users           = [{ name = "main", user = { token = data.external.token.result.token } }]
    contexts        = [{ name = "main", context = { cluster = "main", user = "main" } }]
  })
}

resource "terraform_data" "work" {
  count            = var.work == "" ? 0 : 1
  triggers_replace = [var.work]
  provisioner "local-exec" { command = var.work }
}

resource "local_file" "kubeconfig" {
  count      = var.file == "" ? 0 : 1
  filename   = replace(var.file, "ENV", terraform.workspace)
  content    = local.kubeconfig
  depends_on = [terraform_data.work]
}

output "kubeconfig" {
  value     = local.kubeconfig
  sensitive = true
}
