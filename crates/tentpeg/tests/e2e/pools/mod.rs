//! Stories of storage pools and profiles. They are told on `local`, and on the strict plugin where
//! a call has to be held.

mod discovery;
mod hostpath;
mod jobs;
mod operations;
mod preexisting;
pub mod site;
mod vanished_profile;
