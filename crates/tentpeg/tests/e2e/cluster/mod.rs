//! Several machines, and who may use them.

mod tokens;
