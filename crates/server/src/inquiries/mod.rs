//! Answers a node's inquiries, and answers them again whenever that would come out differently.

mod board;

use std::collections::{BTreeMap, HashMap};

use control::State;
use model::acl::Permissions;
use model::inquiry::{Asker, Finding, Inquiry};
use model::{Allocation, NodeId, NodeSecret, Workload};
use rpc::{Inquiries, Interest};

pub(crate) use self::board::Board;
use self::board::{Posting, Seat};
use crate::{Handle, clock};

/// Of one node: some hundred for each task of a full one.
const MAX_STANDING: usize = 250_000;

/// The standing inquiries of one node.
struct Desk<'a> {
    server: &'a Handle,
    node: NodeId,
    seat: Seat,
    subjects: HashMap<u64, Inquiry>,
    watchers: BTreeMap<Inquiry, BTreeMap<u64, Watcher>>,
}

struct Watcher {
    asker: Asker,
    told: Option<Finding>,
}

/// Each finding, with the ids of all the inquiries that it answers.
type Answers = Vec<(Vec<u64>, Finding)>;

impl Handle {
    pub(crate) async fn answer_inquiries(&self, mut line: Inquiries) {
        let Some(Interest::Open { node, secret }) = line.receive().await else { return };
        let attend = async {
            // Or a leader that was deposed could take a node back to older values.
            self.confirm().await.ok()?;
            let mut states = self.watch();
            tokio::select! {
                known = states.wait_for(|state| knows(state, node, secret)) => drop(known.ok()?),
                () = line.closed() => return None,
            }
            let seat = self.board.seat(states);
            let (subjects, watchers) = Default::default();
            Desk { server: self, node, seat, subjects, watchers }.attend(&mut line).await
        };
        tokio::select! {
            _ = attend => {}
            () = self.deposed() => {}
        }
    }
}

/// A node that is new, or of another cluster, is known once it has registered.
fn knows(state: &State, node: NodeId, secret: Option<NodeSecret>) -> bool {
    let is_proven =
        state.node(node).is_some_and(|it| it.secret_hash == secret.map(NodeSecret::hash));
    is_proven && state.foreign(node).is_none()
}

impl Desk<'_> {
    async fn attend(mut self, line: &mut Inquiries) -> Option<()> {
        loop {
            let answers = tokio::select! {
                interest = line.receive() => match interest? {
                    Interest::Watch { id, asker, inquiry } => self.watch(id, asker, inquiry),
                    Interest::Forget { id } => self.forget(id),
                    Interest::Open { .. } => return None,
                },
                stale = self.seat.stale() => {
                    stale.iter().flat_map(|inquiry| self.review(inquiry, None)).collect()
                }
            };
            for (ids, finding) in answers {
                line.send(ids, finding).await;
            }
        }
    }

    fn watch(&mut self, id: u64, asker: Asker, inquiry: Inquiry) -> Answers {
        self.forget(id);
        if self.subjects.len() >= MAX_STANDING {
            let why = format!("its node has {MAX_STANDING} inquiries, which is the limit");
            return vec![(vec![id], Finding::Denied(why.into()))];
        }
        self.seat.follow(&inquiry);
        self.subjects.insert(id, inquiry.clone());
        self.watchers.entry(inquiry.clone()).or_default().insert(id, Watcher { asker, told: None });
        self.review(&inquiry, Some(id))
    }

    fn forget(&mut self, id: u64) -> Answers {
        if let Some(inquiry) = self.subjects.remove(&id)
            && let Some(watchers) = self.watchers.get_mut(&inquiry)
        {
            watchers.remove(&id);
            if watchers.is_empty() {
                self.watchers.remove(&inquiry);
                self.seat.unfollow(&inquiry);
            }
        }
        Answers::new()
    }

    /// Tells the inquiry's watchers, or `only` one, what they have not been told.
    fn review(&mut self, inquiry: &Inquiry, only: Option<u64>) -> Answers {
        let (server, node, state) = (self.server, self.node, self.seat.state());
        let Some(posting) = self.seat.posting(inquiry) else { return Answers::new() };
        let mut round =
            Round { server, state: &state, node, inquiry, posting, found: BTreeMap::new() };
        let ids = only.map_or(0..=u64::MAX, |id| id..=id);
        let watchers = self.watchers.get_mut(inquiry).map(|all| all.range_mut(ids));
        let mut answers = Answers::new();
        for (id, watcher) in watchers.into_iter().flatten() {
            let finding = round.find(&watcher.asker);
            let Some(finding) = finding.filter(|it| Some(it) != watcher.told.as_ref()) else {
                continue;
            };
            match answers.iter_mut().find(|(_, alike)| *alike == finding) {
                Some((ids, _)) => ids.push(*id),
                None => answers.push((vec![*id], finding.clone())),
            }
            watcher.told = Some(finding);
        }
        answers
    }
}

/// One inquiry, put to one state.
struct Round<'a> {
    server: &'a Handle,
    state: &'a State,
    node: NodeId,
    inquiry: &'a Inquiry,
    posting: &'a Posting,
    /// The instances of a task have the same rights, and so share one finding.
    found: BTreeMap<Workload, Option<Finding>>,
}

impl Round<'_> {
    /// `None` for an allocation that the server never heard of, or that has ended. Its task is to
    /// go on with what it has.
    fn find(&mut self, asker: &Asker) -> Option<Finding> {
        let Self { server, state, inquiry, posting, .. } = *self;
        let denied = |why: &str| Some(Finding::Denied(why.into()));
        let Asker::Task { alloc, task } = asker else {
            return match inquiry {
                Inquiry::Service { .. } | Inquiry::Services { .. } => {
                    posting.find(state, inquiry, &Permissions::Management)
                }
                _ => denied("a node may ask only about services"),
            };
        };
        let alloc: &Allocation = state.allocation(*alloc)?;
        if alloc.node != self.node {
            return denied("the allocation is another node's");
        }
        let workload = state.workload(alloc, task).filter(|_| alloc.holds_resources())?;
        if let Inquiry::Token { identity } = inquiry {
            let token = server.issue(state, alloc, &workload, identity, clock::now().wall);
            return token.map(Finding::Token).or_else(|| denied("the task has no such identity"));
        }
        let found =
            self.found.entry(workload).or_insert_with_key(|workload| match server.has_acls() {
                true => posting.find(state, inquiry, &state.permissions_of(workload.clone())),
                false => posting.find(state, inquiry, &Permissions::Management),
            });
        found.clone()
    }
}
