# A batch job: each of its allocations does a share of the work, once.
#
#   tentpeg dev -var shards=4 batch.nomad.hcl

variable "shards" {
  type    = number
  default = 3

  validation {
    condition     = var.shards >= 1 && var.shards <= 8
    error_message = "There must be from 1 to 8 shards."
  }
}

job "sums" {
  type = "batch"

  group "shard" {
    count = var.shards

    task "add" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          first=$((NOMAD_ALLOC_INDEX * 1000 + 1))
          last=$((first + 999))
          echo "The numbers from $first to $last add up to $(((first + last) * 500))."
        SCRIPT
        ]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
