//! What is said of a container or a network at submit, and where it is placed.
