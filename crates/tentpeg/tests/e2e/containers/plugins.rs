//! CSI plugins that run as containers.
