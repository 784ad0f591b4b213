//! Cgroups, pidfds and processes: the only unsafe code.
