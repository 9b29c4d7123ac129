terraform {
  required_providers {
    autosign = { source = "autosignca/autosign" }
    aws      = { source = "hashicorp/aws" }
  }
}
