terraform {
  required_providers {
    autosign = { source = "autosignca/autosign" }
    vsphere  = { source = "vmware/vsphere" }
  }
}
