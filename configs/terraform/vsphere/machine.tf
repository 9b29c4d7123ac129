# Set VSPHERE_SERVER, VSPHERE_USER and VSPHERE_PASSWORD.
provider "vsphere" {}

variable "datacenter" {}
variable "cluster" {}
variable "datastore" {}
variable "network" {}

data "vsphere_datacenter" "this" {
  name = var.datacenter
}

data "vsphere_compute_cluster" "this" {
  name          = var.cluster
  datacenter_id = data.vsphere_datacenter.this.id
}

data "vsphere_datastore" "this" {
  name          = var.datastore
  datacenter_id = data.vsphere_datacenter.this.id
}

data "vsphere_network" "this" {
  name          = var.network
  datacenter_id = data.vsphere_datacenter.this.id
}

data "vsphere_virtual_machine" "template" {
  name          = var.template
  datacenter_id = data.vsphere_datacenter.this.id
}

resource "vsphere_virtual_machine" "demo" {
  name             = var.certname
  resource_pool_id = data.vsphere_compute_cluster.this.resource_pool_id
  datastore_id     = data.vsphere_datastore.this.id
  guest_id         = data.vsphere_virtual_machine.template.guest_id
  firmware         = data.vsphere_virtual_machine.template.firmware
  num_cpus         = 2
  memory           = 2048

  network_interface {
    network_id = data.vsphere_network.this.id
  }

  disk {
    label            = "disk0"
    size             = data.vsphere_virtual_machine.template.disks[0].size
    thin_provisioned = data.vsphere_virtual_machine.template.disks[0].thin_provisioned
  }

  clone {
    template_uuid = data.vsphere_virtual_machine.template.id
  }

  # cloud-init's VMware data source reads these.
  extra_config = {
    "guestinfo.metadata"          = base64encode(jsonencode({ "instance-id" = autosign_node.demo.token_id, "local-hostname" = var.certname }))
    "guestinfo.metadata.encoding" = "base64"
    "guestinfo.userdata"          = base64encode(autosign_node.demo.cloud_init)
    "guestinfo.userdata.encoding" = "base64"
  }

  # Replacing the node revokes this machine's certificate, so the machine goes with it.
  lifecycle {
    replace_triggered_by = [autosign_node.demo.token_id]

    # A template that is rebuilt under its name has a new UUID, which would replace the machine and not its spent token.
    ignore_changes = [clone[0].template_uuid]
  }
}

# The apply ends once the machine is signed, or fails with the CA's reason.
data "autosign_certificate" "demo" {
  certname   = autosign_node.demo.certname
  token_id   = autosign_node.demo.token_id
  depends_on = [vsphere_virtual_machine.demo]
}

output "trusted_facts" {
  value = data.autosign_certificate.demo.facts
}
