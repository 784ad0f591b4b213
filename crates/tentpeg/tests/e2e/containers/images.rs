//! Pulls, their failures, and the collection of images.
