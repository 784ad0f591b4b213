# Tasks that run before, beside and after the main one, and share a file.
#
#   tentpeg dev lifecycle.nomad.hcl

locals {
  journal = "$NOMAD_ALLOC_DIR/data/journal"
}

job "lifecycle" {
  type = "batch"

  group "steps" {
    # Runs to its end before the main task starts.
    task "prepare" {
      driver = "raw_exec"

      lifecycle {
        hook = "prestart"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo 'Making an empty journal.'; : > \"${local.journal}\""]
      }
    }

    # Runs beside the main task, and is stopped when that ends.
    task "watch" {
      driver = "raw_exec"

      lifecycle {
        hook    = "poststart"
        sidecar = true
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "exec tail -f \"${local.journal}\""]
      }
    }

    task "work" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "for step in 1 2 3; do echo \"Step $step is done.\" >> \"${local.journal}\"; sleep 1; done"]
      }
    }

    # Runs when the others have ended.
    task "report" {
      driver = "raw_exec"

      lifecycle {
        hook = "poststop"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"The journal has $(wc -l < \"${local.journal}\") lines.\""]
      }
    }
  }
}
