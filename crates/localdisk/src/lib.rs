//! The built-in CSI plugin.
