//! The planner's chain of an allocation, with the host's names for its links.

use model::call::Failure;
use model::chain::{Chain, Link, LinkKind, LinkState};
use model::{AllocId, AttemptId};

use super::{Handle, refused};

impl Handle {
    /// It does not wait for the host to be looked at, since a look that hangs is an answer.
    pub(super) async fn chain(&self, alloc: AllocId) -> Result<Chain, Failure> {
        let chain = self.planner().read(|core| core.chain(alloc, linux::uptime()));
        let mut chain = chain.map_err(refused)?;
        self.blocking(move |node| {
            for link in chain.links.iter_mut().filter(|link| link.state != LinkState::Absent) {
                if let Some(detail) = node.detail_of(alloc, link) {
                    link.detail = detail;
                }
            }
            chain
        })
        .await
    }

    /// What cannot be read is left out: the rest of the chain is still worth having.
    fn detail_of(&self, alloc: AllocId, link: &Link) -> Option<String> {
        let (host, task) = (self.host(), link.task.as_ref()?);
        let attempt = || Some(AttemptId { alloc, task: task.clone(), number: link.attempt? });
        let path = match link.kind {
            LinkKind::Directory => host.layout.alloc(alloc).join(task.as_str()),
            LinkKind::Cgroup => host.cgroup_path(&attempt()?)?,
            LinkKind::Process => return host.main_pid(&attempt()?).map(|pid| format!("pid {pid}")),
            _ => return None,
        };
        Some(path.display().to_string())
    }
}
