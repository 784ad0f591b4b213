//! The `exec` driver.
