//! Nomad's wire types, and an HTTP client.
