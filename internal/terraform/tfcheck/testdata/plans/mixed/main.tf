# mixed.json is Terraform's plan with round = 2, after an apply with round = 1 and a taint of "broken".
variable "round" { default = 1 }

data "external" "login" {
  program = ["sh", "-c", "echo '{\"token\":\"made-up-'$(date +%s%N)'\"}'"]
}

resource "terraform_data" "carrier" {
  input = "Bearer ${data.external.login.result.token}"
}

resource "null_resource" "both" {
  triggers = { token = data.external.login.result.token, round = var.round }
}

resource "terraform_data" "dropped" {
  count = var.round == 1 ? 1 : 0
}

resource "terraform_data" "broken" {}

resource "terraform_data" "follower" {
  lifecycle { replace_triggered_by = [null_resource.both] }
}

module "job" {
  source   = "./job"
  for_each = toset(["a.b]"])
  round    = var.round
}
