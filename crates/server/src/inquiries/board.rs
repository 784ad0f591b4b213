//! Who is interested in what. One task looks at each new state, and wakes only the nodes whose
//! inquiries it concerns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::{Arc, Mutex};

use control::{Kind, State};
use model::acl::Permissions;
use model::inquiry::{Finding, Inquiry};
use model::{Index, VariableKey};
use tokio::sync::{Notify, watch};

use crate::lock;

#[derive(Clone, Default)]
pub(crate) struct Board(Arc<Mutex<Interests>>);

#[derive(Default)]
struct Interests {
    /// The last state whose changes were announced. `None` until the first seat is taken.
    seen: Option<State>,
    last_seat: u64,
    topics: BTreeMap<Inquiry, Topic>,
}

#[derive(Default)]
struct Topic {
    /// By seat.
    trays: HashMap<u64, Arc<Tray>>,
    posting: Arc<Posting>,
}

/// The last answer that is the same for all who may have it, with the commit that it dates from.
#[derive(Default)]
pub(super) struct Posting(Mutex<Option<(Index, Finding)>>);

impl Posting {
    /// As [`State::find`]. However many nodes watch a service, one of them lists its instances.
    pub fn find(&self, state: &State, inquiry: &Inquiry, may: &Permissions) -> Option<Finding> {
        let Some(since) = state.public_since(inquiry, may) else { return state.find(inquiry, may) };
        let mut posted = lock(&self.0);
        if posted.as_ref().is_none_or(|(dated, _)| *dated < since) {
            *posted = Some(since).zip(state.find(inquiry, may));
        }
        posted.as_ref().map(|(_, finding)| finding.clone())
    }
}

/// The inquiries of one node whose answers may have changed.
#[derive(Default)]
struct Tray {
    stale: Mutex<BTreeSet<Inquiry>>,
    bell: Notify,
}

/// One node's place at the board. Dropping it withdraws its interests.
pub(super) struct Seat {
    board: Board,
    states: watch::Receiver<State>,
    number: u64,
    tray: Arc<Tray>,
    interests: BTreeMap<Inquiry, Arc<Posting>>,
}

impl Board {
    /// The first seat starts the board's task, which ends with `states`.
    pub(super) fn seat(&self, states: watch::Receiver<State>) -> Seat {
        let mut interests = lock(&self.0);
        if interests.seen.is_none() {
            interests.catch_up(&states);
            let (board, mut states) = (self.clone(), states.clone());
            tokio::spawn(async move {
                while states.changed().await.is_ok() {
                    lock(&board.0).catch_up(&states);
                }
            });
        }
        interests.last_seat += 1;
        let (board, number) = (self.clone(), interests.last_seat);
        Seat { board, states, number, tray: Arc::default(), interests: BTreeMap::new() }
    }
}

impl Interests {
    fn catch_up(&mut self, states: &watch::Receiver<State>) -> &State {
        let new = states.borrow().clone();
        if let Some(old) = self.seen.as_ref().filter(|old| old.index() != new.index()) {
            self.announce(old, &new);
        }
        self.seen.insert(new)
    }

    fn announce(&self, old: &State, new: &State) {
        if self.topics.is_empty() {
            return;
        }
        if new.last_restore() != old.last_restore() || !new.has_policies_of(old) {
            return self.topics.keys().for_each(|inquiry| self.ring(inquiry));
        }
        if new.changed(Kind::Variables) > old.index() {
            new.variables_changed_since(old).for_each(|key| self.announce_variable(&key));
        }
        if new.changed(Kind::Services) > old.index() {
            self.announce_services(old, new);
        }
        if new.changed(Kind::Nodes) > old.index()
            && self.topics.contains_key(&Inquiry::Nodes)
            && !new.has_nodes_of(old)
        {
            self.ring(&Inquiry::Nodes);
        }
    }

    fn announce_variable(&self, key: &VariableKey) {
        self.ring(&Inquiry::Variable(key.clone()));
        for path in (0..=key.path.len()).filter_map(|length| key.path.get(..length)) {
            let prefix = VariableKey { namespace: key.namespace.clone(), path: path.to_owned() };
            self.ring(&Inquiry::VariableList(prefix.clone()));
            self.ring(&Inquiry::VariableTree(prefix));
        }
    }

    fn announce_services(&self, old: &State, new: &State) {
        for (namespace, name) in new.services_changed_since(old) {
            self.ring(&Inquiry::Service { namespace, name });
        }
        // Every node with a DNS listener has one of these, so no mere change of health may ring it.
        if new.service_summaries_changed() > old.index() {
            let onward = self.topics.range(Inquiry::Services { namespace: "".into() }..);
            let lists = onward.take_while(|(it, _)| matches!(it, Inquiry::Services { .. }));
            lists.for_each(|(inquiry, _)| self.ring(inquiry));
        }
    }

    fn ring(&self, inquiry: &Inquiry) {
        for tray in self.topics.get(inquiry).into_iter().flat_map(|topic| topic.trays.values()) {
            lock(&tray.stale).insert(inquiry.clone());
            tray.bell.notify_one();
        }
    }

    fn withdraw(&mut self, seat: u64, inquiry: &Inquiry) {
        if let Some(Topic { trays, .. }) = self.topics.get_mut(inquiry) {
            trays.remove(&seat);
            if trays.is_empty() {
                self.topics.remove(inquiry);
            }
        }
    }
}

impl Seat {
    /// The board's task skips states when it is behind. It must not skip one that a node was told
    /// of, or the node would not hear of the end of what came and went meanwhile.
    pub fn state(&self) -> State {
        lock(&self.board.0).catch_up(&self.states).clone()
    }

    /// Every change from a [`Self::state`] that is read after this is announced.
    pub fn follow(&mut self, inquiry: &Inquiry) {
        if !self.interests.contains_key(inquiry) {
            let mut board = lock(&self.board.0);
            let topic = board.topics.entry(inquiry.clone()).or_default();
            topic.trays.insert(self.number, self.tray.clone());
            self.interests.insert(inquiry.clone(), topic.posting.clone());
        }
    }

    /// `None` unless the inquiry is followed.
    pub fn posting(&self, inquiry: &Inquiry) -> Option<&Posting> {
        self.interests.get(inquiry).map(Arc::as_ref)
    }

    pub fn unfollow(&mut self, inquiry: &Inquiry) {
        self.interests.remove(inquiry);
        lock(&self.board.0).withdraw(self.number, inquiry);
    }

    /// It is cancel safe.
    pub async fn stale(&self) -> BTreeSet<Inquiry> {
        self.tray.bell.notified().await;
        mem::take(&mut lock(&self.tray.stale))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut board = lock(&self.board.0);
        self.interests.keys().for_each(|inquiry| board.withdraw(self.number, inquiry));
    }
}

#[cfg(test)]
mod tests {
    use control::{Command, Config, Core, VariableCommand, VariableEdit};
    use model::Items;

    use super::*;
    use crate::clock;

    fn seats<const N: usize>() -> (Core, watch::Sender<State>, [Seat; N]) {
        let mut core = Core::new(State::default(), Config::default(), 1, clock::now());
        let (board, states) = (Board::default(), watch::Sender::new(core.take_output().state));
        let seats = [(); N].map(|()| board.seat(states.subscribe()));
        (core, states, seats)
    }

    #[tokio::test]
    async fn a_node_hears_of_the_end_of_what_came_and_went_while_the_board_was_behind() {
        let (mut core, states, [mut seat]) = seats();
        let key = VariableKey { namespace: "default".into(), path: "brief".into() };
        let mut commit = |edit| {
            let edit = VariableCommand { key: key.clone(), check_index: None, holder: None, edit };
            core.command(Command::Variable(Box::new(edit)), clock::now()).unwrap();
            states.send_replace(core.take_output().state);
        };
        let inquiry = Inquiry::Variable(key.clone());
        commit(VariableEdit::Put(Items([("k".into(), "v".into())].into())));
        seat.follow(&inquiry);
        assert!(seat.state().variable(&key).is_some());
        lock(&seat.tray.stale).clear();

        commit(VariableEdit::Delete);
        lock(&seat.board.0).catch_up(&seat.states);
        assert!(lock(&seat.tray.stale).contains(&inquiry));
    }

    #[tokio::test]
    async fn a_service_is_listed_once_for_all_the_nodes_that_may_see_it() {
        let (_, _states, seats) = seats::<3>();
        let inquiry = Inquiry::Service { namespace: "default".into(), name: "web".into() };
        let nobody = Permissions::Client(Arc::default());
        let mut rights = [Permissions::Management, Permissions::Management, nobody].into_iter();
        let seats = seats.map(|mut seat| {
            seat.follow(&inquiry);
            (seat, rights.next().unwrap())
        });
        let found = seats.each_ref().map(|(seat, may)| {
            seat.posting(&inquiry).unwrap().find(&seat.state(), &inquiry, may).unwrap()
        });
        let [Finding::Service(one), Finding::Service(other), Finding::Denied(_)] = &found else {
            panic!("{found:?}")
        };
        assert!(Arc::ptr_eq(one, other));
    }
}
