# Set AUTOSIGN_URL, AUTOSIGN_CA_CERT, AUTOSIGN_CLIENT_CERT and AUTOSIGN_CLIENT_KEY;
# for a Puppet Server with the hook, AUTOSIGN_SECRET too.
provider "autosign" {}

variable "certname" {
  default = "demo01.example.com"
}

variable "puppet_server" {
  default = "puppet.example.com"
}

variable "template" {
  description = "A Linux template with cloud-init and the Puppet agent"
  default     = "debian-12-puppet"
}

resource "autosign_node" "demo" {
  certname           = var.certname
  server             = var.puppet_server
  environment        = "production"
  extension_requests = { pp_role = "demo" }
  ttl                = "1h"

  # Whatever replaces the machine belongs here: the new one needs a new token.
  triggers = { template = var.template }
}
