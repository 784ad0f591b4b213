# A small service, with a comment on each of the usual blocks.
#
# Try it with "tentpeg dev FILE", or, if an agent is running already, with
# "tentpeg job run FILE".

# Set a variable with -var greeting=Howdy, -var-file or NOMAD_VAR_greeting.
variable "greeting" {
  type    = string
  default = "Hello"
}

job "example" {
  # A service runs until it is stopped, and a batch job until it succeeds.
  # A system or sysbatch job does the same on every node.
  type = "service"

  # A group's tasks are placed together, on one node, as one allocation.
  group "app" {
    count = 1

    # The node picks a free port, and tasks find it in NOMAD_PORT_http.
    network {
      port "http" {}
    }

    # A new version replaces one instance at a time, and each must run for
    # min_healthy_time before the next goes. If one cannot, the job goes back.
    update {
      max_parallel     = 1
      min_healthy_time = "1s"
      auto_revert      = true
    }

    # A task that fails is started again. When it runs out of attempts, its
    # allocation fails and is replaced.
    restart {
      attempts = 2
      interval = "30m"
      delay    = "15s"
      mode     = "fail"
    }

    task "greeter" {
      # raw_exec runs a program of the host. It is on in dev mode. Elsewhere,
      # the agent's configuration has to enable it.
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while echo \"$GREETING from port $NOMAD_PORT_http\"; do sleep 10; done"]
      }

      env {
        GREETING = var.greeting
      }

      # How the task is asked to stop, and how long it has before it is killed.
      kill_signal  = "SIGTERM"
      kill_timeout = "5s"

      # In MHz and MiB. A task that outgrows its memory is killed.
      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
