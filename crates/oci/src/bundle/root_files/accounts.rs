//! Users and groups, by an image's `/etc/passwd` and `/etc/group`.

use std::collections::BTreeSet;

use super::{Error, Result};

/// Runtimes take no higher one.
pub const MAX_ID: u32 = i32::MAX as u32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    /// It starts with `gid`, so that a set-gid program cannot shed that group.
    pub groups: Vec<u32>,
    pub home: String,
}

struct User<'a> {
    name: &'a str,
    uid: u32,
    gid: u32,
    home: &'a str,
}

struct Group<'a> {
    name: &'a str,
    gid: u32,
    members: &'a str,
}

/// A number needs no entry, and then has the group 0. Naming a group leaves out the user's others.
pub fn identity(spec: &str, passwd: &str, group_file: &str) -> Result<Identity> {
    let (user, group) = spec.split_once(':').unwrap_or((spec, ""));
    let uid = if user.is_empty() { Some(0) } else { number(user)? };
    let entry = users(passwd).find(|entry| uid.map_or(entry.name == user, |uid| entry.uid == uid));
    let unlisted = uid.map(|uid| User { name: "", uid, gid: 0, home: "" });
    let user = entry.or(unlisted).ok_or_else(|| Error::NoSuchUser(user.to_owned()))?;

    let (gid, mut others) = match group {
        "" => (user.gid, memberships(user.name, group_file)),
        group => (group_id(group, group_file)?, BTreeSet::new()),
    };
    others.remove(&gid);
    let home = if user.home.is_empty() { "/" } else { user.home }.to_owned();
    Ok(Identity { uid: user.uid, gid, groups: [gid].into_iter().chain(others).collect(), home })
}

pub fn group_id(group: &str, group_file: &str) -> Result<u32> {
    let by_name = || groups(group_file).find(|entry| entry.name == group).map(|entry| entry.gid);
    number(group)?.or_else(by_name).ok_or_else(|| Error::NoSuchGroup(group.to_owned()))
}

fn memberships(user: &str, group_file: &str) -> BTreeSet<u32> {
    let is_member = |group: &Group<'_>| group.members.split(',').any(|member| member == user);
    groups(group_file)
        .filter(|group| !user.is_empty() && is_member(group))
        .map(|group| group.gid)
        .collect()
}

/// What looks like a number is never a name, or an image could make `1000` mean root.
fn number(text: &str) -> Result<Option<u32>> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    id(text).map(Some).ok_or_else(|| Error::IdOutOfRange(text.to_owned()))
}

fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id <= MAX_ID)
}

/// A line with a malformed id is passed over. It must not come to mean root.
fn users(passwd: &str) -> impl Iterator<Item = User<'_>> {
    records(passwd).filter_map(|[name, _, uid, gid, _, home]| {
        Some(User { name, uid: id(uid)?, gid: id(gid)?, home })
    })
}

fn groups(group_file: &str) -> impl Iterator<Item = Group<'_>> {
    records(group_file)
        .filter_map(|[name, _, gid, members]| Some(Group { name, gid: id(gid)?, members }))
}

/// The first fields of each line. Those that it lacks are empty.
fn records<const FIELDS: usize>(file: &str) -> impl Iterator<Item = [&str; FIELDS]> {
    file.lines().map(str::trim).filter(|line| !line.starts_with('#')).map(|line| {
        let mut fields = line.split(':');
        std::array::from_fn(|_| fields.next().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str = "\
# app:x:1:1::/:
root:x:0:0::/root:/bin/sh

broken:x:none:0::/:
2000:x:0:0::/root:
app:x:1000:1001::/home/app:/bin/sh
short:x:7:8";
    const GROUP: &str =
        "root:x:0:\nwheel:x:10:root\nstaff:x:50:other,app\napp:x:1001:app\nbare:x:60";

    #[test]
    fn a_user_is_resolved_as_docker_resolves_it() {
        for (spec, uid, groups, home) in [
            ("", 0, &[0, 10][..], "/root"),
            ("app", 1000, &[1001, 50], "/home/app"),
            ("1000:", 1000, &[1001, 50], "/home/app"),
            ("app:bare", 1000, &[60], "/home/app"),
            (":staff", 0, &[50], "/root"),
            ("short", 7, &[8], "/"),
            ("2000", 2000, &[0], "/"),
            ("3:4", 3, &[4], "/"),
        ] {
            let expected =
                Identity { uid, gid: groups[0], groups: groups.to_vec(), home: home.into() };
            assert_eq!(identity(spec, PASSWD, GROUP).unwrap(), expected, "{spec:?}");
        }
    }

    #[test]
    fn a_user_that_cannot_be_resolved_is_named() {
        let error = |spec| identity(spec, PASSWD, GROUP).unwrap_err().to_string();
        assert_eq!(error("broken"), "the image's /etc/passwd has no user \"broken\"");
        assert_eq!(error("app:none"), "the image's /etc/group has no group \"none\"");
        assert_eq!(error("4294967296"), "the id 4294967296 is not between 0 and 2147483647");
        assert_eq!(error("0:-1"), "the id -1 is not between 0 and 2147483647");
    }
}
