# Tentpeg and Nomad both read this. Without the settings for Consul, updates, fingerprints and
# drivers, Nomad would call out to other hosts.
name                 = "bench"
data_dir             = "DATA_DIR"
bind_addr            = "127.0.0.1"
disable_update_check = true

ports {
  http = 4646
  rpc  = 4647
  serf = 4648
}

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

server {
  enabled          = true
  bootstrap_expect = 1
}

client {
  enabled           = true
  servers           = ["127.0.0.1:4647"]
  network_interface = "lo"
  cpu_total_compute = 100000
  memory_total_mb   = 100000

  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec,exec"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
