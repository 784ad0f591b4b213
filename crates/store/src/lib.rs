//! Durable batches of keys and values.
