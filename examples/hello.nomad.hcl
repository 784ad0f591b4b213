# A service that greets you, and again every ten seconds.
#
#   tentpeg dev hello.nomad.hcl
#   tentpeg dev -var greeting=Howdy hello.nomad.hcl

variable "greeting" {
  type    = string
  default = "Hello"
}

job "hello" {
  group "app" {
    # The node picks a free port. A real service would listen on it.
    network {
      port "http" {}
    }

    task "greeter" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          trap 'echo "Goodbye."; exit 0' INT
          echo "$GREETING from Tentpeg! I am process $$, and port $NOMAD_PORT_http is mine."
          seconds=0
          # A shell handles signals at once in "wait", but not during a plain "sleep".
          while sleep 10 & wait $!; do
            seconds=$((seconds + 10))
            echo "Still here after $seconds seconds."
          done
        SCRIPT
        ]
      }

      env {
        GREETING = var.greeting
      }

      resources {
        cpu    = 100
        memory = 32
      }
    }
  }
}
