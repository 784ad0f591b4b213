//! A real Redis, from an image, on a pool volume and behind a mapped port.
