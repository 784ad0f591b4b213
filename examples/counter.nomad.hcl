# A service that keeps data: it counts, and keeps every number on a volume.
#
#   tentpeg dev counter.nomad.hcl
#
# Then, in another terminal:
#
#   tentpeg storage pool list
#   tentpeg volume status
#   tentpeg job stop -purge counter
#   tentpeg job run counter.nomad.hcl    # it goes on from where it was

job "counter" {
  group "app" {
    # "default" is the built-in disk, until an operator applies other storage profiles.
    volume "data" {
      type   = "pool"
      source = "default"
      size   = "64MiB"
    }

    # How long "job run" watches a new version before it calls it healthy.
    update {
      min_healthy_time = "2s"
    }

    task "count" {
      driver = "raw_exec"

      # With raw_exec, the destination is inside the task's directory, which is where it starts.
      volume_mount {
        volume      = "data"
        destination = "data"
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          touch data/numbers
          count=$(($(wc -l < data/numbers)))
          echo "Found $count numbers on the volume."
          while count=$((count + 1)) && echo $count >> data/numbers; do
            echo "Process $$ has counted to $count."
            sleep 1
          done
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
