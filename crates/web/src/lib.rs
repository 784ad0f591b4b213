//! HTTP routes and access checks.
