# Write this with "tentpeg var put @FILE". A path or a -namespace on the command
# line takes the place of the one here.
path = "path/to/variable"

# namespace = "default"

# Keys and values are text, and take at most 64 KiB together.
items {
  key1 = "value 1"
  key2 = "value 2"
}
