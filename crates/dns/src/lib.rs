//! Answers DNS queries from the service catalog.
