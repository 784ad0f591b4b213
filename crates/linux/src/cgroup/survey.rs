//! What cgroups an agent would get on this host, found without making any.

use std::path::Path;

use super::hierarchy::{Hierarchy, listed};
use super::{Controller, Unavailable};

#[derive(Debug, Clone)]
pub struct Survey {
    /// As [`Cgroups::is_unified`](super::Cgroups::is_unified).
    pub is_unified: bool,
    /// As [`Cgroups::unenforced`](super::Cgroups::unenforced), if the kernel refuses no controller.
    pub unenforced: Vec<Controller>,
}

impl Survey {
    /// It needs no root.
    pub fn take() -> Result<Self, Unavailable> {
        let mut hierarchies = Hierarchy::usable(Path::new("/proc/self/mountinfo"), "")?;
        for hierarchy in hierarchies.iter_mut().filter(|it| it.is_v2()) {
            hierarchy.controllers = listed(&hierarchy.mount_point, "cgroup.controllers")?;
        }
        let is_unified = Hierarchy::are_unified(&hierarchies);
        Ok(Self { is_unified, unenforced: Hierarchy::unenforced_by(&hierarchies) })
    }
}
