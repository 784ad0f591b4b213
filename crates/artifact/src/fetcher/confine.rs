//! Takes from the fetcher all that it does not need, before it reads a byte of a stranger's.

use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    path_beneath_rules,
};
use linux::Context;
use linux::process::{Jail, Opening};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

use super::{Error, tell};
use crate::order::{Order, Report};

/// Programs, and what they need to find a host, trust it and know their user.
#[rustfmt::skip]
const READABLE: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/dev/urandom", "/dev/random",
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf",
    "/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/gai.conf", "/etc/services",
    "/etc/ssl", "/etc/pki", "/etc/ca-certificates", "/etc/crypto-policies", "/etc/ssh", "/etc/gitconfig",
];

/// An archive's header can ask for any amount.
const MAX_MEMORY_BYTES: u64 = 1 << 30;

/// Afterwards the current directory is the fetcher's own.
pub(super) fn confine(order: &Order) -> Result<(), Error> {
    let openings = openings(order)?;
    if let Some(user) = &order.user {
        return Ok(Jail { work: &order.directory, openings: &openings, user }.enter()?);
    }
    umask(0o022.into());
    std::env::set_current_dir(&order.directory).context("enter", &order.directory)?;
    if landlock(&order.directory, &openings)? == RulesetStatus::NotEnforced {
        tell(&Report::Warning("not confined, as the agent has neither root nor Landlock".into()));
    }
    Ok(())
}

fn openings(order: &Order) -> linux::Result<Vec<Opening>> {
    let readable = match order.config.is_isolated {
        true => READABLE.iter().map(Into::into).collect(),
        false => Vec::from_iter(
            linux::files::names_in(Path::new("/"))?.iter().map(|it| Path::new("/").join(it)),
        ),
    };
    let readable = readable.into_iter().map(|path| Opening { path, is_writable: false });
    let null = Opening { path: "/dev/null".into(), is_writable: true };
    Ok(readable.chain([null]).chain(order.config.extra_paths.clone()).collect())
}

fn landlock(own: &Path, openings: &[Opening]) -> Result<RulesetStatus, landlock::RulesetError> {
    let (all, read) = (AccessFs::from_all(ABI::V5), AccessFs::from_read(ABI::V5));
    let paths = |is_writable| {
        openings.iter().filter(move |it| it.is_writable == is_writable).map(|it| it.path.as_path())
    };
    let restricted = (Ruleset::default().handle_access(all)?.create()?)
        .add_rules(path_beneath_rules(paths(false), read))?
        .add_rules(path_beneath_rules(paths(true).chain([own]), all))?
        .restrict_self()?;
    Ok(restricted.ruleset)
}

pub(super) fn limit_memory() -> linux::Result<()> {
    let most = getrlimit(Resource::Data).current.unwrap_or(u64::MAX).min(MAX_MEMORY_BYTES);
    let limit = Rlimit { current: Some(most), maximum: Some(most) };
    setrlimit(Resource::Data, limit).context("limit the memory of", "/proc/self")
}
