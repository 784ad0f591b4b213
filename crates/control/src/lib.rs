//! Pure: the cluster's state machine.
