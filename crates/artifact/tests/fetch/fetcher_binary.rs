//! Stands in for the `tentpeg` binary.

fn main() {
    artifact::run_fetcher()
}
