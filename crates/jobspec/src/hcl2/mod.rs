//! HCL2 as a language: its syntax, values, evaluation and functions. It knows nothing of jobs.

pub mod ast;
mod budget;
mod eval;
mod functions;
mod number;
pub mod parse;
mod types;
mod value;

pub use budget::Budget;
pub use eval::Evaluator;
pub use types::Type;
pub use value::Value;

/// A result whose error says what is wrong; the caller knows where.
pub type Outcome<T> = Result<T, String>;
