//! What the plugin is started with.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Config {
    pub socket: PathBuf,
    pub node_id: String,
    pub disks: Vec<DiskConfig>,
    /// How long a copy may keep a file system frozen.
    pub freeze_limit: Duration,
}

impl Config {
    pub const DEFAULT_FREEZE_LIMIT: Duration = Duration::from_secs(60);
}

/// A directory that holds volumes. As text it is `NAME=DIR[,capacity=BYTES][,shared]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DiskConfig {
    pub name: String,
    pub path: PathBuf,
    /// In bytes. By default, the size of the file system.
    pub capacity: Option<u64>,
    /// Other nodes have the same directory.
    pub is_shared: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadDisk {
    #[error("expected NAME=DIR[,capacity=BYTES][,shared]")]
    Shape,
    #[error("the capacity {0:?} is not a number of bytes above zero")]
    Capacity(String),
}

impl FromStr for DiskConfig {
    type Err = BadDisk;

    /// Options are taken from the end, so that any other comma belongs to the directory.
    fn from_str(text: &str) -> Result<Self, BadDisk> {
        let (name, mut path) = text.split_once('=').ok_or(BadDisk::Shape)?;
        let (mut capacity, mut is_shared) = (None, false);
        while let Some((before, option)) = path.rsplit_once(',').filter(|it| !it.1.contains('/')) {
            if let Some(bytes) = option.strip_prefix("capacity=") {
                let parsed = bytes.parse().ok().filter(|bytes| *bytes > 0);
                capacity = capacity.or(Some(parsed.ok_or(BadDisk::Capacity(bytes.to_owned()))?));
            } else if option == "shared" {
                is_shared = true;
            } else {
                break;
            }
            path = before;
        }
        if name.is_empty() || path.is_empty() {
            return Err(BadDisk::Shape);
        }
        Ok(Self { name: name.to_owned(), path: path.into(), capacity, is_shared })
    }
}

impl Display for DiskConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.to_string_lossy();
        // A final slash keeps the end of a directory's name from being read as an option.
        let slash = if path.contains(',') && !path.ends_with('/') { "/" } else { "" };
        write!(f, "{}={path}{slash}", self.name)?;
        if let Some(bytes) = self.capacity {
            write!(f, ",capacity={bytes}")?;
        }
        f.write_str(if self.is_shared { ",shared" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_directory_reads_back(
            path in "/(a|,|=|/|,shared|,capacity=|7){0,6}",
            capacity in prop::option::of(1u64..),
            is_shared: bool,
        ) {
            let disk = DiskConfig { name: "fast".into(), path: path.into(), capacity, is_shared };
            prop_assert_eq!(disk.to_string().parse(), Ok(disk));
        }
    }

    #[test]
    fn options_come_in_any_order_after_a_directory_with_commas() {
        let disk: DiskConfig = "a=/x,y,shared,capacity=5".parse().unwrap();
        assert_eq!((disk.path, disk.capacity, disk.is_shared), ("/x,y".into(), Some(5), true));
    }

    #[test]
    fn a_bad_disk_is_refused() {
        for text in ["", "a", "a=", "=/x", "a=,shared"] {
            assert_eq!(text.parse::<DiskConfig>(), Err(BadDisk::Shape), "{text}");
        }
        let refused = "a=/x,capacity=1GB".parse::<DiskConfig>();
        assert_eq!(refused, Err(BadDisk::Capacity("1GB".into())));
    }
}
