# A periodic job, which runs at 03:30 UTC every night.
#
#   tentpeg dev report.nomad.hcl     # then, in another terminal:
#   tentpeg job periodic force report

job "report" {
  type = "batch"

  periodic {
    crons            = ["30 3 * * *"]
    prohibit_overlap = true
  }

  group "nightly" {
    task "write" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"This is the report for $(date -u +%F).\""]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
