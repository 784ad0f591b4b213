//! Stories of storage pools and profiles. They are told on `local`, and on the strict plugin where
//! a call has to be held.

mod discovery;
mod hostpath;
mod jobs;
mod operations;
mod preexisting;
mod profile_watch;
pub mod site;
mod storage_api;
mod vanished_profile;
