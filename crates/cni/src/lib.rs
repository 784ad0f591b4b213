//! Network namespaces that are pinned mounts, wired up by CNI plugins, and undone from their marks.
