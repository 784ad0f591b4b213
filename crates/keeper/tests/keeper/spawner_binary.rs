//! Stands in for the `tentpeg` binary in this crate's tests.

fn main() {
    keeper::run_spawner()
}
