//! `privileged` and `security_opt`: which of a container's guards are lifted or added.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use keeper::Source;
use linux::files::path_of;
use model::{Container, SecurityOption};
use oci::bundle::seccomp;
use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use super::consent::Consent;
use super::draft::Draft;
use super::error::at;
use super::{Error, Starting};

const FIELD: &str = "config.security_opt";
const MAX_PROFILE_BYTES: u64 = 1 << 20;

impl Starting<'_> {
    pub(super) fn set_guards(
        &self,
        draft: &mut Draft,
        job: &Container,
        capabilities: &[&str],
        consent: Consent,
    ) -> Result<(), Error> {
        let default_profile = || Some(seccomp::default_profile(capabilities));
        let mut profile = if job.privileged { None } else { default_profile() };
        let mut guards_paths = !job.privileged;
        for text in &job.security_opt {
            match SecurityOption::parse(text).map_err(at(FIELD))? {
                SecurityOption::NoNewPrivileges(is_set) => {
                    draft.specification.process.no_new_privileges = is_set;
                }
                SecurityOption::SeccompDefault => profile = default_profile(),
                SecurityOption::SeccompUnconfined => profile = None,
                SecurityOption::SeccompFile(path) => {
                    let text = read_profile(self.locate(&path, consent)?, &path)?;
                    let own = seccomp::from_docker(&text, capabilities);
                    profile = Some(own.map_err(|cause| Error::Profile { path, cause })?);
                }
                SecurityOption::SystemPathsUnconfined => {
                    // With `/proc/sys` writable, root can have the host's kernel run any program.
                    consent.privilege(text)?;
                    guards_paths = false;
                }
                SecurityOption::Unlabelled => {}
            }
        }
        let linux = &mut draft.specification.linux;
        linux.seccomp = profile;
        if !guards_paths {
            linux.masked_paths.clear();
            linux.readonly_paths.clear();
        }
        Ok(())
    }
}

fn read_profile(source: Source, name: &str) -> Result<String, Error> {
    linux::apart(move || read(&source.path, source.beneath.as_deref())).map_err(|cause| {
        let why = format!("cannot read the seccomp profile {name:?}: {cause}");
        Error::Unusable { field: FIELD, why }
    })
}

fn read(path: &Path, beneath: Option<&Path>) -> io::Result<String> {
    // It is not opened until it is known to be no FIFO or device.
    let (flags, mode) = (OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let found = File::from(match beneath {
        Some(base) => {
            let inside = path.strip_prefix(base).map_err(io::Error::other)?;
            openat2(open(base, flags, mode)?, inside, flags, mode, ResolveFlags::BENEATH)?
        }
        None => open(path, flags, mode)?,
    });
    let file = found.metadata()?;
    if !file.is_file() || file.len() > MAX_PROFILE_BYTES {
        return Err(io::Error::other("it is not a regular file of at most 1 MiB"));
    }
    io::read_to_string(File::open(path_of(&found))?.take(MAX_PROFILE_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_or_endless_profile_is_refused() {
        testkit::Cap { memory_mib: 64, cpu_seconds: 10 }.run(|| {
            let huge = tempfile::NamedTempFile::new().unwrap();
            huge.as_file().set_len(1 << 30).unwrap();
            for path in [huge.path(), Path::new("/dev/zero")] {
                let error = read(path, None).unwrap_err().to_string();
                assert!(error.contains("at most 1 MiB"), "{error}");
            }
        });
    }
}
