# Any machine that takes cloud-init user-data will do. This file uses AWS; elsewhere:
#
#   google_compute_instance         metadata    = { user-data = autosign_node.web.cloud_init }
#   azurerm_linux_virtual_machine   custom_data = base64encode(autosign_node.web.cloud_init)
#   openstack_compute_instance_v2   user_data   = autosign_node.web.cloud_init

resource "aws_instance" "web" {
  ami           = var.image
  instance_type = "t3.small"
  subnet_id     = var.subnet_id
  user_data     = autosign_node.web.cloud_init

  # Replacing the node revokes this machine's certificate, so the machine goes with it.
  lifecycle {
    replace_triggered_by = [autosign_node.web.token_id]
  }
}

resource "aws_launch_template" "workers" {
  image_id      = var.image
  instance_type = "t3.small"
  user_data     = base64encode(autosign_token.workers.cloud_init)
}

resource "aws_autoscaling_group" "workers" {
  min_size            = 1
  max_size            = 10
  vpc_zone_identifier = [var.subnet_id]

  launch_template {
    id      = aws_launch_template.workers.id
    version = aws_launch_template.workers.latest_version
  }
}
