variable "round" {}

resource "terraform_data" "run" {
  triggers_replace = var.round
  lifecycle { create_before_destroy = true }
}
