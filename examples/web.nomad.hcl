# Two web servers with health checks, whose page follows a variable.
#
#   tentpeg dev web.nomad.hcl        # it needs python3; then, in another terminal:
#   tentpeg service info web         # lists the addresses to visit
#   tentpeg var put nomad/jobs/web greeting=Howdy

job "web" {
  group "app" {
    count = 2

    network {
      port "http" {}
    }

    # An instance gets traffic only while its check passes.
    service {
      provider = "nomad"
      name     = "web"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-m", "http.server", "-d", "local", "-b", "${NOMAD_IP_http}", "${NOMAD_PORT_http}"]
      }

      # The server reads the file for each request, so a change needs no restart.
      template {
        destination = "local/index.html"
        change_mode = "noop"
        data        = <<-PAGE
          {{ if nomadVarExists "nomad/jobs/web" -}}
          {{ with nomadVar "nomad/jobs/web" }}{{ .greeting }}{{ end }}
          {{- else }}Hello{{ end }} from instance {{ env "NOMAD_ALLOC_INDEX" }}.
        PAGE

        wait {
          min = "1s"
          max = "5s"
        }
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
