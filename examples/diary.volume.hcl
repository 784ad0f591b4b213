# The volume of diary.nomad.hcl, on the built-in disk plugin.

type      = "csi"
id        = "diary"
name      = "diary"
plugin_id = "local"

capacity_min = "64MiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
