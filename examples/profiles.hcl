# Storage profiles: the kinds of storage that jobs may ask for.
#
#   tentpeg storage profile apply profiles.hcl
#   tentpeg storage pool list

# A set replaces the one before it, so this keeps the built-in profile.
profile "default" {
  plugin_id = "local"

  capability {
    access_mode     = "single-node-writer"
    attachment_mode = "file-system"
  }

  mount_options {
    fs_type = "ext4"
  }
}

# On nodes whose configuration has client { disk "nvme" { ... } }.
profile "fast" {
  plugin_id = "local"

  capability {
    access_mode     = "single-node-writer"
    attachment_mode = "file-system"
  }

  mount_options {
    fs_type     = "xfs"
    mount_flags = ["noatime"]
  }

  parameters {
    disk = "nvme"
  }
}
