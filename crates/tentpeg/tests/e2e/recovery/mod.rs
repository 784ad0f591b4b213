//! A node loses track of nothing, whatever is killed, wiped, frozen or hung. `crash_matrix` and
//! `power_cuts` go further, and `storage` tells the same of volumes.

mod disks_and_mounts;
mod exits;
mod found_on_the_host;
mod kills_finish;
mod no_stale_start;
mod why_and_audit;
