# A volume on the built-in disk plugin. Make it with: tentpeg volume create FILE

type = "csi"

# A job asks for it by this, as the source of a volume block.
id = "data"

# What the plugin is asked to call it.
name = "data"

# "local" needs no setting up. "tentpeg plugin status" lists the others.
plugin_id = "local"

# To grow the volume, raise this and create it again.
capacity_min = "1GiB"

# A job's volume block must ask for one of these pairs. Add a block for each.
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type     = "ext4"
  mount_flags = ["noatime"]
}

# To start from a copy, name one of these by the plugin's ID for it.
# snapshot_id = "..."
# clone_id    = "..."

# Each plugin has its own parameters. This one picks a disk of the node's configuration.
# parameters {
#   disk = "default"
# }

# Only the plugin sees these.
# secrets {
#   password = "..."
# }
