//! The node's I/O: inventory, executor and drivers.
