//! What tasks in containers may do, and what runs them.

// SCAFFOLD
#[derive(Debug, Clone, Default)]
pub struct DriversConfig {}
