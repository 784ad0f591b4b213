//! Each target panics if an input breaks a property. Each has a file in `dictionaries/`.

mod dns;
mod filter;
mod hcl;
mod keeper;
mod layer;
mod mounts;
mod template;

use crate::seeds::Seeds;

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: fn() -> Seeds,
}

pub const TARGETS: &[Target] = &[
    Target { name: "dns", check: dns::check, seeds: dns::seeds },
    Target { name: "expression", check: hcl::check_expression, seeds: hcl::expressions },
    Target { name: "filter", check: filter::check, seeds: filter::seeds },
    Target { name: "hcl1", check: hcl::check_hcl1, seeds: hcl::files },
    Target { name: "job", check: hcl::check_job, seeds: hcl::files },
    Target { name: "keeper", check: keeper::check, seeds: keeper::seeds },
    Target { name: "layer-bytes", check: layer::check_bytes, seeds: layer::archives },
    Target { name: "layer-entries", check: layer::check_entries, seeds: layer::listings },
    Target { name: "mounts", check: mounts::check, seeds: mounts::seeds },
    Target { name: "template", check: template::check, seeds: template::seeds },
];
