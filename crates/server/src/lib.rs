//! The control plane's I/O.
