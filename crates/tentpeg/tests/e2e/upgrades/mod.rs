//! What one release leaves to the next: its files, and its running tasks.

mod catalog;
mod in_place;
mod samples;
