# A directory on one node. Make it with: tentpeg volume create FILE

type = "host"

# A job asks for it by this, as the source of a volume block. Each node can have one of this name.
name = "data"

# "mkdir" needs no setting up, and does not limit the directory's size.
plugin_id = "mkdir"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

parameters {
  mode = "0755"
}

# To choose the node, set node_id or node_pool, or add constraints.
# constraint {
#   attribute = "${meta.rack}"
#   value     = "r1"
# }
