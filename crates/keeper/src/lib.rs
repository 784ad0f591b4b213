//! The per-task supervisor.
