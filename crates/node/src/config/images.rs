//! Where images come from, and how long they are kept.

// SCAFFOLD
#[derive(Debug, Clone, Default)]
pub struct ImagesConfig {}
