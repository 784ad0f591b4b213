//! The runtime's `config.json` for a task.
