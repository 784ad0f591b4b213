# Each task says, on the guest's witnessed line, when it starts and how it finds its volume.
job "db" {
  group "db" {
    volume "data" {
      type   = "pool"
      source = "default"
      size   = "16MiB"
    }

    restart {
      attempts = 0
      mode     = "fail"
    }

    task "db" {
      driver      = "raw_exec"
      kill_signal = "SIGUSR1"
      # Emulation is slow.
      kill_timeout = "5m"

      volume_mount {
        volume      = "data"
        destination = "data"
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          trap 'sleep 1; echo saved >> data/file
            grep -q /dev/loop /proc/1/mounts && echo "db stops on its volume" > /dev/ttyS2
            exit 1' USR1
          echo $$ > /run/db.pid
          touch data/file
          echo "db starts with [$(cat data/file)$NOTIFY_SOCKET]" > /dev/ttyS2
          while :; do sleep 86400 & wait $!; done
        SCRIPT
        ]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }

    task "proxy" {
      driver       = "raw_exec"
      kill_signal  = "SIGUSR2"
      kill_timeout = "5m"

      lifecycle {
        hook    = "prestart"
        sidecar = true
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          trap 'echo "proxy stops" > /dev/ttyS2; exit 1' USR2
          while :; do sleep 86400 & wait $!; done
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
