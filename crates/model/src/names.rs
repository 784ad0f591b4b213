//! Names that people choose. They are checked where they enter, and are cheap to clone.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        /// As its text. Most comparisons are of clones, which need not be read.
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> Ordering {
                if Arc::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { self.0.cmp(&other.0) }
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl From<String> for $name {
            fn from(name: String) -> Self {
                Self(name.into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }
    };
}

name_type!(NamespaceName);
name_type!(PoolName);
name_type!(
    /// Unique within a namespace. It may hold slashes.
    JobId
);
name_type!(GroupName);
name_type!(PluginId);
name_type!(ProfileName);
name_type!(PolicyName);
name_type!(
    /// Unique within a namespace.
    VolumeId
);
name_type!(
    /// What a group calls one of its volumes. It may hold any character.
    VolumeLabel
);
name_type!(
    /// Also the name of the task's directory, and part of its cgroup's.
    TaskName
);

impl TaskName {
    /// Leaves room in a 255-byte file name for the rest of an [`AttemptId`](crate::AttemptId) and a
    /// suffix. A `%` counts as three bytes, as it is escaped there.
    pub const MAX_BYTES: usize = 150;
}

impl Default for NamespaceName {
    fn default() -> Self {
        "default".into()
    }
}

impl Default for PoolName {
    fn default() -> Self {
        "default".into()
    }
}

impl PoolName {
    /// The built-in pool that holds every node.
    pub const ALL: &str = "all";
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey {
    pub namespace: NamespaceName,
    pub id: JobId,
}

/// One instance of a group. Allocations come and go; each fills a slot, and so does its successor.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub job: JobKey,
    pub group: GroupName,
    pub index: u32,
}

/// The allocation's name, as in `cache.redis[0]`.
impl Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}[{}]", self.job.id, self.group, self.index)
    }
}
