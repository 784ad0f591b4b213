//! Fetches and unpacks artifacts, without privileges.
