# Redis in a container, with a published port and its data on a volume.
#
# It needs root, runc and the CNI plugins. Name any image of Redis:
#
#   tentpeg dev -var image=IMAGE redis.nomad.hcl
#
# It has no password. "dev" publishes ports on loopback, but another agent uses the node's address.

variable "image" {
  type = string
}

job "redis" {
  group "cache" {
    # The node picks a port of the host, which leads to 6379 in the container.
    network {
      port "db" { to = 6379 }
    }

    volume "data" {
      type   = "pool"
      source = "default"
      size   = "64MiB"
    }

    restart {
      delay = "0s"
    }

    task "main" {
      driver = "docker"

      config {
        image = var.image
        ports = ["db"]
        args  = ["--protected-mode", "no", "--appendonly", "yes", "--appendfsync", "always"]
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }
    }
  }
}
