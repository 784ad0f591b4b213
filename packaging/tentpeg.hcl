# The agent reads every .hcl and .json file in /etc/tentpeg.d, in the order of their names. As it
# stands, this one makes a cluster of one machine, whose API listens on loopback.
#
# A "#" with no space after it hides a setting: remove it, and those of the block around it, to use
# it. All keys are in /usr/share/doc/tentpeg/docs/configuration.md. After a change:
#
#   tentpeg config validate /etc/tentpeg.d
#   systemctl restart tentpeg                # tasks keep running

# Do not change this while tasks run: an agent finds its own by this path. Volumes are kept beside
# it, in /var/lib/tentpeg-volumes.
data_dir = "/var/lib/tentpeg"

#name       = "node-1"
#datacenter = "dc1"
#log_level  = "info"
#log_json   = true

# The API runs code as root. Until this is on, every user of this machine can call it.
#acl {
#  enabled = true
#}

# Tasks that run straight on the host, as most of the examples do, and by default as root.
#plugin "raw_exec" {
#  config {
#    enabled = true
#  }
#}

server {
  enabled = true

  # How overdue a node's heartbeat may be before the node is down, and its work may be moved.
  #heartbeat_grace = "15s"

  # Several servers keep their state in etcd, and share the key that seals secrets.
  #key_file = "/etc/tentpeg.d/server.key"
  #store "etcd" {
  #  endpoints = ["http://127.0.0.1:2379"]
  #}
}

client {
  enabled = true

  # For a node with no server of its own.
  #servers = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]

  # Tasks' ports are on this interface. The default is that of the default route.
  #network_interface = "lo"

  #node_pool = "default"
  #meta {
  #  rack = "r1"
  #}

  # Capacity that tasks do not get, in MHz and MiB.
  #reserved {
  #  cpu    = 500
  #  memory = 512
  #}

  # The cap on the time that a task gets to stop, at a shutdown too.
  #max_kill_timeout = "30s"

  # More room for volumes.
  #disk "fast" {
  #  path     = "/mnt/nvme/volumes"
  #  capacity = "500GiB"
  #}

  # A directory that jobs mount by name.
  #host_volume "certs" {
  #  path      = "/etc/ssl/certs"
  #  read_only = true
  #}
}

# Any address but loopback needs ACLs and TLS. "tentpeg tls" makes the certificates.
#bind_addr = "0.0.0.0"
#tls {
#  http      = true
#  rpc       = true
#  ca_file   = "/etc/tentpeg.d/nomad-agent-ca.pem"
#  cert_file = "/etc/tentpeg.d/global-server-nomad.pem"
#  key_file  = "/etc/tentpeg.d/global-server-nomad-key.pem"
#}
