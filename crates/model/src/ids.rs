//! Generated identifiers, each its own type so that one cannot stand in for another.

use std::cmp::Ordering;
use std::fmt::{self, Display, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::TaskName;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct InvalidId {
    pub text: String,
    pub expected: &'static str,
}

macro_rules! uuid_type {
    ($(#[$doc:meta])* $name:ident, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Uuid);

        impl $name {
            /// The least id. Ids sort as their text does.
            pub const MIN: Self = Self(Uuid::nil());
            pub const MAX: Self = Self(Uuid::max());

            pub const fn from_u128(bits: u128) -> Self {
                Self(Uuid::from_u128(bits))
            }

            #[inline]
            pub const fn as_u128(self) -> u128 {
                self.0.as_u128()
            }

            /// The first eight digits, which is how people refer to it.
            pub fn short(self) -> String {
                format!("{:08x}", self.as_u128() >> 96)
            }
        }

        /// The order of its bytes, found faster.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                self.as_u128().cmp(&other.as_u128())
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl From<Uuid> for $name {
            fn from(uuid: Uuid) -> Self {
                Self(uuid)
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.short())
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                let uuid = text.parse::<uuid::fmt::Hyphenated>();
                uuid.map(|uuid| Self(uuid.into_uuid()))
                    .map_err(|_| InvalidId { text: text.to_owned(), expected: $expected })
            }
        }
    };
}

uuid_type!(AllocId, "an allocation id");
uuid_type!(DeploymentId, "a deployment id");
uuid_type!(EvalId, "an evaluation id");
uuid_type!(NodeId, "a node id");
uuid_type!(OperationId, "an operation id");
uuid_type!(
    /// The public name of an ACL token.
    AccessorId,
    "an accessor id"
);
uuid_type!(RoleId, "a role id");
uuid_type!(LockId, "a lock id");
uuid_type!(
    /// Renewed whenever what was planned against a provider's pools may no longer hold.
    PoolVersion,
    "a pool version"
);
uuid_type!(
    /// Names one try at one call to a controller.
    ErrandId,
    "an errand id"
);
uuid_type!(
    /// Made with a server's store. A node serves one cluster and refuses the orders of any other.
    ClusterId,
    "a cluster id"
);
uuid_type!(
    /// The kernel's id for one boot. Processes and [`Uptime`](crate::Uptime)s belong to one.
    BootId,
    "a boot id"
);
uuid_type!(
    /// Made by a node for each registration. A message that echoes it cannot be older than that.
    SessionId,
    "a session id"
);

/// The position of a commit in the server's history.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Index(pub u64);

impl Index {
    #[must_use]
    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.0, f)
    }
}

/// Rises each time a server takes the lead.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Epoch(pub u64);

/// One try at running one task. It starts at most once.
///
/// Its text, `ALLOC.TASK.NUMBER`, names its cgroup, token and exit record, so that each of them
/// gives its owner away with no other record at hand.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub alloc: AllocId,
    pub task: TaskName,
    /// Counts from 1, and is never reused for the task.
    pub number: u32,
}

impl Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.alloc)?;
        for character in self.task.chars() {
            if matches!(character, '%' | '/') || character.is_ascii_control() {
                write!(f, "%{:02X}", u32::from(character))?;
            } else {
                f.write_char(character)?;
            }
        }
        write!(f, ".{}", self.number)
    }
}

impl fmt::Debug for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}.{}.{}", self.alloc, self.task, self.number)
    }
}

impl FromStr for AttemptId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let parse = || {
            let (alloc, rest) = text.split_once('.')?;
            let (task, number) = rest.rsplit_once('.')?;
            let task = TaskName::from(unescape(task)?);
            Some(Self { alloc: alloc.parse().ok()?, task, number: number.parse().ok()? })
        };
        // Only the one spelling counts: a near miss is a stranger's file or cgroup, not ours.
        parse()
            .filter(|attempt| attempt.to_string() == text)
            .ok_or_else(|| InvalidId { text: text.to_owned(), expected: "an attempt id" })
    }
}

fn unescape(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut plain = pieces.next()?.to_owned();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        plain.push(char::from(u8::from_str_radix(digits, 16).ok()?));
        plain.push_str(rest);
    }
    Some(plain)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_attempt_id_is_one_file_name_and_reads_back(bits: u128, task in "(?s).*", number: u32) {
            let attempt = AttemptId { alloc: AllocId::from_u128(bits), task: task.into(), number };
            let text = attempt.to_string();
            prop_assert!(!text.contains(['/', '\0', '\n']));
            prop_assert_eq!(text.parse(), Ok(attempt));
        }
    }

    #[test]
    fn a_near_miss_is_not_an_attempt_id() {
        let alloc = AllocId::from_u128(0xabc);
        for rest in ["web", "web.01", "web.+1", "w%65b.1", "web%.1"] {
            assert!(format!("{alloc}.{rest}").parse::<AttemptId>().is_err(), "{rest}");
        }
    }
}
