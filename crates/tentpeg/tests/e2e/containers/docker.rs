//! The keys of a `docker` task, and what its image asks for.
