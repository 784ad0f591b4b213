//! The value of `linux.seccomp`: Tentpeg's own profile, or a job's.
//!
//! Capabilities have the names of [`model::capability`].

mod calls;
mod default;
mod docker;

pub use default::default_profile;
pub use docker::{Error, from_docker};

/// The machine, as profiles name it.
struct Architecture {
    /// In a Docker profile's conditions.
    go_name: &'static str,
    /// Its own ABI and then the 32-bit one, if programs use it. A call by any other kills.
    abis: &'static [&'static str],
}

impl Architecture {
    fn native() -> Self {
        let (go_name, abis): (_, &[_]) = match std::env::consts::ARCH {
            "x86_64" => ("amd64", &["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"]),
            "aarch64" => ("arm64", &["SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"]),
            // With no ABI named, a runtime takes the machine's own.
            other => (other, &[]),
        };
        Self { go_name, abis }
    }
}
