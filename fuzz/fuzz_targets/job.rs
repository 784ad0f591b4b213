//! Job files, through to admission.

#![cfg_attr(fuzzing, no_main)]

use fuzz::hcl::{self, as_windows_saves, is_left_out, read_job};

fuzz::target!(hcl::files, check);

/// A job reads the same as Windows saves it, and admission takes whatever is read.
fn check(input: &[u8]) {
    if is_left_out(input) {
        return;
    }
    let job = read_job(input.to_vec());
    if let Some(saved) = as_windows_saves(input) {
        assert_eq!(job, read_job(saved));
    }
    if let Ok(job) = job {
        drop(api::admit(&job, api::Defaults { namespace: "default", region: "global" }));
    }
}
