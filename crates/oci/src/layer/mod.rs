//! Layers: from a tar stream to a directory that overlayfs can use, and reading files back.
