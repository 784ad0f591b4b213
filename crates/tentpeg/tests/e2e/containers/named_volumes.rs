//! Volumes that a container's `config` names.
