//! The words that all of Tentpeg's crates share.
