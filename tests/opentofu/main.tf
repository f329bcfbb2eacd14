terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

# Its region, keys, endpoints and proxy come from the environment.
provider "aws" {}

variable "changed" {
  type = bool
}

resource "aws_instance" "node" {
  ami               = "ami-03cf127a" # One of moto's images
  instance_type     = var.changed ? "m5.xlarge" : "m5.large"
  availability_zone = "us-east-1a"
  tags              = { Name = var.changed ? "after" : "before" }
}

resource "aws_ebs_volume" "data" {
  availability_zone = "us-east-1a"
  size              = var.changed ? 16 : 8
  tags              = { Name = var.changed ? "after" : "before" }
}

resource "aws_volume_attachment" "data" {
  device_name = "/dev/sdf"
  instance_id = aws_instance.node.id
  volume_id   = aws_ebs_volume.data.id
}
