//! Settings that a job gives as text, such as an entry of `volumes`.
//!
//! The server checks one that holds no `${...}` reference. The node checks each again, once it has
//! resolved them.

use std::net::IpAddr;

use crate::{Container, ContainerMount, Device, Dns, MountSource, NamedVolume, Propagation};

/// Enough of a value to recognise it by.
const SHOWN_CHARACTERS: usize = 100;

/// The kernel's `HOST_NAME_MAX`.
const MAX_HOSTNAME_BYTES: usize = 64;

/// The kernel's `NAME_MAX`, as a volume's name may name a directory.
const MAX_VOLUME_NAME_BYTES: usize = 255;

#[rustfmt::skip]
const ULIMITS: [&str; 16] = [
    "as", "core", "cpu", "data", "fsize", "locks", "memlock", "msgqueue", "nice", "nofile", "nproc",
    "rss", "rtprio", "rttime", "sigpending", "stack",
];

/// With those under `net.` and `fs.mqueue.`, all that a namespace has a copy of.
#[rustfmt::skip]
const NAMESPACED_KERNEL_SYSCTLS: [&str; 9] = [
    "domainname", "msgmax", "msgmnb", "msgmni", "sem", "shm_rmid_forced", "shmall", "shmmax",
    "shmmni",
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{value:?} {cause}")]
pub struct BadSetting {
    value: String,
    cause: String,
}

fn bad(value: &str, cause: impl Into<String>) -> BadSetting {
    BadSetting { value: value.chars().take(SHOWN_CHARACTERS).collect(), cause: cause.into() }
}

fn require(holds: bool, value: &str, cause: &str) -> Result<(), BadSetting> {
    if holds { Ok(()) } else { Err(bad(value, cause)) }
}

impl Container {
    /// The named volumes that it writes, and that outlast it. References are left as they are.
    pub fn written_volumes(&self) -> impl Iterator<Item = NamedVolume> {
        let driver = self.volume_driver.as_deref();
        let entries = self.volumes.iter().flat_map(move |text| ContainerMount::read(text, driver));
        // Such as `${NOMAD_ALLOC_DIR}/data`, which resolves to a path to bind.
        let is_path = |name: &str| name.starts_with("${") && name.contains('/');
        entries.chain(self.mounts.iter().cloned()).filter_map(move |mount| match mount.source {
            MountSource::Volume(volume) if !mount.read_only => {
                Some(volume).filter(|it| !it.name.is_empty() && !is_path(&it.name))
            }
            _ => None,
        })
    }
}

impl ContainerMount {
    /// One entry of `volumes`: `SOURCE:TARGET[:OPTION,...]`.
    pub fn parse(text: &str, volume_driver: Option<&str>) -> Result<Self, BadSetting> {
        let mount = Self::read(text, volume_driver)?;
        mount.check().map(|()| mount)
    }

    fn read(text: &str, volume_driver: Option<&str>) -> Result<Self, BadSetting> {
        let (source, target, options) = match text.splitn(4, ':').collect::<Vec<_>>()[..] {
            [source, target] if !source.is_empty() => (source, target, ""),
            [source, target, options] if !source.is_empty() => (source, target, options),
            _ => return Err(bad(text, "is not SOURCE:TARGET or SOURCE:TARGET:OPTIONS")),
        };
        let source = match volume_driver.filter(|_| !source.starts_with('/')) {
            Some(driver) => MountSource::Volume(NamedVolume {
                name: source.to_owned(),
                driver: (driver != NamedVolume::LOCAL_DRIVER).then(|| driver.to_owned()),
                ..Default::default()
            }),
            None => MountSource::Bind { path: source.into(), propagation: Propagation::Private },
        };
        let mut mount = Self { source, target: target.to_owned(), read_only: false };
        for option in options.split_terminator(',') {
            mount.apply(option)?;
        }
        Ok(mount)
    }

    fn apply(&mut self, option: &str) -> Result<(), BadSetting> {
        match (option, Propagation::from_docker(option), &mut self.source) {
            ("ro" | "rw", ..) => self.read_only |= option == "ro",
            // Nothing is labelled for SELinux, and the rest mean something only on a Mac.
            ("z" | "Z" | "cached" | "consistent" | "delegated", ..) => {}
            ("nocopy", _, MountSource::Volume(volume)) => volume.no_copy = true,
            (_, Some(asked), MountSource::Bind { propagation, .. }) => *propagation = asked,
            (.., MountSource::Volume(_)) => {
                return Err(bad(option, "is not an option of a volume: ro, rw or nocopy"));
            }
            _ => {
                let cause = "is not an option of a bind: ro, rw, rprivate, rslave or rshared";
                return Err(bad(option, cause));
            }
        }
        Ok(())
    }

    pub fn check(&self) -> Result<(), BadSetting> {
        check_container_path(&self.target)?;
        match &self.source {
            MountSource::Bind { path, .. } => {
                require(!path.is_empty() && !path.contains('\0'), path, "is not a path to bind")
            }
            MountSource::Volume(volume) => volume.check(),
            MountSource::Tmpfs { .. } => Ok(()),
        }
    }
}

impl Propagation {
    /// By the name of the kernel's mode. Every bind is recursive, with or without the `r`.
    pub fn from_docker(name: &str) -> Option<Self> {
        let is_named = |mode: &Self| [mode.docker_name(), &mode.docker_name()[1..]].contains(&name);
        Self::ALL.into_iter().find(is_named)
    }

    pub const fn docker_name(self) -> &'static str {
        match self {
            Self::Private => "rprivate",
            Self::HostToTask => "rslave",
            Self::Bidirectional => "rshared",
        }
    }
}

impl NamedVolume {
    pub const LOCAL_DRIVER: &str = "local";

    fn check(&self) -> Result<(), BadSetting> {
        let name = &self.name;
        require(name.len() <= MAX_VOLUME_NAME_BYTES, name, "is too long for a volume's name")?;
        if self.driver.is_some() {
            // Some plugins take a path or options in the name.
            return require(!name.contains(char::is_control), name, "holds a control character");
        }
        require(
            name.is_empty() || is_plain_name(name),
            name,
            "is not a volume's name: a letter or a digit, then those, \"_\", \".\" and \"-\"",
        )
    }
}

impl Device {
    pub fn check(&self) -> Result<(), BadSetting> {
        check_container_path(&self.host_path)?;
        self.container_path.as_deref().map_or(Ok(()), check_container_path)?;
        let permissions = &self.permissions;
        let are_known = permissions.chars().all(|letter| "rwm".contains(letter));
        require(are_known && !permissions.is_empty(), permissions, "is not some of r, w and m")
    }
}

/// A place for a mount: beneath the root, and reached without going up.
pub fn check_container_path(path: &str) -> Result<(), BadSetting> {
    require(path.starts_with('/') && !path.contains('\0'), path, "is not an absolute path")?;
    require(path.split('/').all(|part| part != ".."), path, "cannot hold \"..\"")?;
    require(path.split('/').any(|part| !matches!(part, "" | ".")), path, "cannot be the root")
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ulimit {
    /// As in `RLIMIT_NOFILE`.
    pub resource: String,
    /// `u64::MAX` is no limit.
    pub soft: u64,
    pub hard: u64,
}

impl Ulimit {
    /// `value` is `SOFT[:HARD]`, where -1 is no limit.
    pub fn parse(name: &str, value: &str) -> Result<Self, BadSetting> {
        if !ULIMITS.contains(&name) {
            return Err(bad(name, format!("is not a limit: {}", ULIMITS.join(", "))));
        }
        let amount = |text: &str| match text {
            "-1" | "unlimited" => Ok(u64::MAX),
            _ => text.parse().map_err(|_| bad(value, "is not a number, or SOFT:HARD")),
        };
        let (soft, hard) = value.split_once(':').unwrap_or((value, value));
        let (soft, hard) = (amount(soft)?, amount(hard)?);
        require(soft <= hard, value, "has its soft limit above its hard one")?;
        Ok(Self { resource: format!("RLIMIT_{}", name.to_ascii_uppercase()), soft, hard })
    }
}

/// A line for `/etc/hosts`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExtraHost {
    pub name: String,
    /// `None` is `host-gateway`: the address at which the container reaches its node.
    pub address: Option<IpAddr>,
}

impl ExtraHost {
    /// `NAME:ADDRESS` or `NAME=ADDRESS`
    pub fn parse(text: &str) -> Result<Self, BadSetting> {
        let invalid = || bad(text, "is not NAME:ADDRESS, with an IP address or host-gateway");
        let (name, address) = text.split_once([':', '=']).ok_or_else(invalid)?;
        require(is_plain_name(name), name, "is not a host's name")?;
        let in_brackets = address.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let address = match in_brackets.unwrap_or(address) {
            "host-gateway" => None,
            address => Some(address.parse().map_err(|_| invalid())?),
        };
        Ok(Self { name: name.to_owned(), address })
    }
}

/// An entry of `security_opt`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SecurityOption {
    NoNewPrivileges(bool),
    SeccompDefault,
    SeccompUnconfined,
    /// The path of a profile in Docker's format.
    SeccompFile(String),
    /// Nothing in `/proc` and `/sys` is masked or read-only.
    SystemPathsUnconfined,
    /// No AppArmor profile, or no SELinux label, which is so for every container.
    Unlabelled,
}

impl SecurityOption {
    /// `NAME=VALUE`, or the older `NAME:VALUE`.
    pub fn parse(text: &str) -> Result<Self, BadSetting> {
        match text.split_once(['=', ':']).unwrap_or((text, "")) {
            ("no-new-privileges", "" | "true") => Ok(Self::NoNewPrivileges(true)),
            ("no-new-privileges", "false") => Ok(Self::NoNewPrivileges(false)),
            ("seccomp", "builtin") => Ok(Self::SeccompDefault),
            ("seccomp", "unconfined") => Ok(Self::SeccompUnconfined),
            ("seccomp", path) if !path.is_empty() => Ok(Self::SeccompFile(path.to_owned())),
            ("systempaths", "unconfined") => Ok(Self::SystemPathsUnconfined),
            ("apparmor", "unconfined") | ("label", "disable") => Ok(Self::Unlabelled),
            _ => Err(bad(
                text,
                "is not supported; use no-new-privileges, seccomp=FILE, seccomp=unconfined, \
                 systempaths=unconfined, apparmor=unconfined or label=disable",
            )),
        }
    }
}

impl Dns {
    pub fn check(&self) -> Result<(), BadSetting> {
        for server in &self.servers {
            require(server.parse::<IpAddr>().is_ok(), server, "is not an IP address")?;
        }
        self.searches.iter().chain(&self.options).try_for_each(|word| {
            let is_word = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic());
            require(is_word, word, "is not one word")
        })
    }
}

pub fn check_hostname(name: &str) -> Result<(), BadSetting> {
    require(
        is_plain_name(name) && name.len() <= MAX_HOSTNAME_BYTES,
        name,
        "is not a host name: up to 64 letters, digits, \"_\", \".\" and \"-\"",
    )
}

/// Refuses one that would be set for the whole host.
pub fn check_sysctl(name: &str, value: &str) -> Result<(), BadSetting> {
    let is_namespaced = match name.split_once('.') {
        Some(("kernel", rest)) => NAMESPACED_KERNEL_SYSCTLS.contains(&rest),
        Some(("fs", rest)) => rest.starts_with("mqueue."),
        Some(("net", _)) => true,
        _ => false,
    };
    require(
        is_namespaced && name.split('.').all(is_plain_name),
        name,
        "is not a sysctl that a container has its own copy of",
    )?;
    require(!value.contains(['\0', '\n']), value, "is not one line")
}

/// `CNI_ARGS` has no way to escape its separators.
pub fn check_cni_arg(name: &str, value: &str) -> Result<(), BadSetting> {
    require(!name.is_empty(), name, "is not an argument's name")?;
    [name, value].into_iter().try_for_each(|text| {
        require(!text.contains([';', '=', '\0']), text, "cannot hold \";\", \"=\" or a NUL byte")
    })
}

/// Safe as a file's name, and as a word in a file.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

#[cfg(test)]
mod tests;
