//! Clients for CSI plugins and Docker volume plugins.

pub mod csi;
