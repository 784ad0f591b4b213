//! Users and groups, looked up through the C library so that NSS sources such as LDAP count.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::{io, ptr};

use serde::{Deserialize, Serialize};

/// The most that one entry may take. A group's holds the names of all its members.
const MAX_ENTRY_BYTES: usize = 16 << 20;

/// The kernel's `NGROUPS_MAX`.
const MAX_GROUPS: usize = 65_536;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    /// The supplementary groups.
    pub groups: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub credentials: Credentials,
    /// `None`, like `home`, for a uid that has no account.
    pub name: Option<String>,
    pub home: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum UserError {
    #[error("there is no user {name:?} on this host")]
    NoSuchUser { name: String },
    #[error("there is no group {name:?} on this host")]
    NoSuchGroup { name: String },
    #[error("cannot look up {name:?}: {cause}")]
    Lookup { name: String, cause: io::Error },
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Resolves `USER` or `USER:GROUP`, each a name or a number. A uid needs no account; without one,
/// its default group has the same number.
pub fn lookup_user(text: &str) -> Result<User, UserError> {
    let (user, group) = text.split_once(':').map_or((text, None), |(u, g)| (u, Some(g)));
    let failed = |cause| UserError::Lookup { name: text.to_owned(), cause };
    let account = find_account(user).map_err(failed)?;
    let (uid, default_gid) = (account.as_ref().map(|account| (account.uid, account.gid)))
        .or_else(|| parse_id(user).map(|uid| (uid, uid)))
        .ok_or_else(|| UserError::NoSuchUser { name: user.to_owned() })?;
    let gid = match group {
        None => default_gid,
        Some(group) => (find_group(group).map_err(failed)?)
            .ok_or_else(|| UserError::NoSuchGroup { name: group.to_owned() })?,
    };
    let Some(Account { name, home, .. }) = account else {
        let credentials = Credentials { uid, gid, groups: vec![gid] };
        return Ok(User { credentials, name: None, home: None });
    };
    Ok(User {
        credentials: Credentials { uid, gid, groups: groups_of(&name, gid).map_err(failed)? },
        name: Some(name.to_string_lossy().into_owned()),
        home: Some(home.to_string_lossy().into_owned().into()),
    })
}

/// To `setresuid`, the largest id means "stay as you are": that is, stay root.
fn parse_id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

struct Account {
    name: CString,
    home: CString,
    uid: u32,
    gid: u32,
}

fn find_account(user: &str) -> io::Result<Option<Account>> {
    let Ok(name) = CString::new(user) else { return Ok(None) };
    let copy = |text: *const c_char| match text.is_null() {
        true => CString::default(),
        // SAFETY: an entry's strings are terminated, and lie in the buffer that `query` still holds.
        false => unsafe { CStr::from_ptr(text) }.to_owned(),
    };
    query(
        |entry, buffer, size, found| match parse_id(user) {
            // SAFETY: `query` passes writable pointers, and the buffer's true size.
            Some(uid) => unsafe { libc::getpwuid_r(uid, entry, buffer, size, found) },
            // SAFETY: the same, and `name` outlives the call.
            None => unsafe { libc::getpwnam_r(name.as_ptr(), entry, buffer, size, found) },
        },
        |entry: &libc::passwd| Account {
            name: copy(entry.pw_name),
            home: copy(entry.pw_dir),
            uid: entry.pw_uid,
            gid: entry.pw_gid,
        },
    )
}

fn find_group(group: &str) -> io::Result<Option<u32>> {
    if let Some(gid) = parse_id(group) {
        return Ok(Some(gid));
    }
    let Ok(name) = CString::new(group) else { return Ok(None) };
    query(
        // SAFETY: `query` passes writable pointers and the buffer's true size; `name` outlives it.
        |entry, buffer, size, found| unsafe {
            libc::getgrnam_r(name.as_ptr(), entry, buffer, size, found)
        },
        |entry: &libc::group| entry.gr_gid,
    )
}

/// Calls one of the `get*_r` functions with a buffer that grows until the entry fits.
fn query<Entry, T>(
    call: impl Fn(*mut Entry, *mut c_char, usize, *mut *mut Entry) -> c_int,
    extract: impl Fn(&Entry) -> T,
) -> io::Result<Option<T>> {
    let mut buffer: Vec<c_char> = vec![0; 1024];
    loop {
        let mut entry = MaybeUninit::uninit();
        let mut found = ptr::null_mut();
        match call(entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &raw mut found) {
            // SAFETY: after a success `found` is null, or points at `entry`, now filled in.
            0 => return Ok(unsafe { found.as_ref() }.map(extract)),
            libc::ENOENT => return Ok(None),
            libc::ERANGE if buffer.len() < MAX_ENTRY_BYTES => buffer.resize(buffer.len() * 4, 0),
            errno => return Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

fn groups_of(name: &CStr, gid: u32) -> io::Result<Vec<u32>> {
    let mut groups = vec![0; MAX_GROUPS];
    let mut count = MAX_GROUPS as c_int;
    // SAFETY: `groups` has room for the `count` ids that the call may write.
    if unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &raw mut count) } < 0 {
        return Err(io::Error::other("the user is in more groups than the kernel allows"));
    }
    Ok(groups[..count as usize].to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_its_number_are_the_same_user() {
        let root = lookup_user("root").unwrap();
        assert_eq!((root.credentials.uid, root.credentials.gid), (0, 0));
        assert!(root.credentials.groups.contains(&0));
        assert_eq!(root.name.as_deref(), Some("root"));
        assert_eq!(lookup_user("0").unwrap(), root);
        assert_eq!(lookup_user("root:root").unwrap(), root);
    }

    #[test]
    fn a_number_needs_no_account_and_never_lands_in_the_root_group() {
        let credentials = |text| lookup_user(text).unwrap().credentials;
        let expected = |gid| Credentials { uid: 543_210, gid, groups: vec![gid] };
        assert_eq!(credentials("543210"), expected(543_210));
        assert_eq!(credentials("543210:7"), expected(7));
    }

    #[test]
    fn what_is_not_a_user_or_a_group_is_refused() {
        for text in ["", ":0", "no-such-user", "-1", "4294967295", "ro\0ot"] {
            assert!(matches!(lookup_user(text), Err(UserError::NoSuchUser { .. })), "{text:?}");
        }
        for text in ["root:", "root:no-such-group", "root:4294967295"] {
            assert!(matches!(lookup_user(text), Err(UserError::NoSuchGroup { .. })), "{text:?}");
        }
    }
}
