# A service that keeps data: each start adds a line to a file on a volume, and prints them all.
#
#   tentpeg dev                  # as root; then, in another terminal:
#   tentpeg volume create diary.volume.hcl
#   tentpeg job run diary.nomad.hcl
#   tentpeg volume status diary
#   tentpeg job stop -purge diary
#   tentpeg job run diary.nomad.hcl

job "diary" {
  group "author" {
    volume "pages" {
      type            = "csi"
      source          = "diary"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    # How long "job run" watches a new version before it calls it healthy.
    update {
      min_healthy_time = "2s"
    }

    task "write" {
      driver = "raw_exec"

      # With raw_exec, the destination is inside the task's directory, which is where it starts.
      volume_mount {
        volume      = "pages"
        destination = "pages"
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          echo "Allocation $NOMAD_SHORT_ALLOC_ID was here." >> pages/diary.txt
          cat pages/diary.txt
          exec sleep 86400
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
