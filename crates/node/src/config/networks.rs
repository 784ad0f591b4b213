//! The networks that a node offers.

// SCAFFOLD
#[derive(Debug, Clone, Default)]
pub struct NetworksConfig {}
