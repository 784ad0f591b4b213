//! Pure: turns a snapshot into placements.
