//! Who is interested in what. One task looks at each new state, and wakes only the nodes whose
//! inquiries it concerns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::{Arc, Mutex};

use control::{Kind, State};
use model::VariableKey;
use model::inquiry::Inquiry;
use tokio::sync::{Notify, watch};

use crate::lock;

#[derive(Clone, Default)]
pub(crate) struct Board(Arc<Mutex<Interests>>);

#[derive(Default)]
struct Interests {
    is_watched: bool,
    last_seat: u64,
    trays: BTreeMap<Inquiry, HashMap<u64, Arc<Tray>>>,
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
    number: u64,
    tray: Arc<Tray>,
    interests: BTreeSet<Inquiry>,
}

impl Board {
    /// The first seat starts the board's task, which ends with `states`.
    pub(super) fn seat(&self, mut states: watch::Receiver<State>) -> Seat {
        let mut interests = lock(&self.0);
        if !mem::replace(&mut interests.is_watched, true) {
            let (board, mut old) = (self.clone(), states.borrow_and_update().clone());
            tokio::spawn(async move {
                while states.changed().await.is_ok() {
                    let new = states.borrow_and_update().clone();
                    lock(&board.0).announce(&old, &new);
                    old = new;
                }
            });
        }
        interests.last_seat += 1;
        let (board, number) = (self.clone(), interests.last_seat);
        Seat { board, number, tray: Arc::default(), interests: BTreeSet::new() }
    }
}

impl Interests {
    fn announce(&self, old: &State, new: &State) {
        if self.trays.is_empty() {
            return;
        }
        if new.last_restore() != old.last_restore() || !new.has_policies_of(old) {
            return self.trays.keys().for_each(|inquiry| self.ring(inquiry));
        }
        if new.changed(Kind::Variables) > old.index() {
            new.variables_changed_since(old).for_each(|key| self.announce_variable(&key));
        }
        if new.changed(Kind::Services) > old.index() {
            self.announce_services(old, new);
        }
        if new.changed(Kind::Nodes) > old.index()
            && self.trays.contains_key(&Inquiry::Nodes)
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
        let first = Inquiry::Service { namespace: "".into(), name: String::new() };
        for inquiry in self.trays.range(first..).map(|(inquiry, _)| inquiry) {
            let may_have_changed = match inquiry {
                Inquiry::Service { namespace, name } => {
                    new.service_changed(namespace, name) > old.index()
                }
                // Every node with a DNS listener has this one, so no mere change of health may ring it.
                Inquiry::Services { .. } => new.service_summaries_changed() > old.index(),
                _ => false,
            };
            if may_have_changed {
                self.ring(inquiry);
            }
        }
    }

    fn ring(&self, inquiry: &Inquiry) {
        for tray in self.trays.get(inquiry).into_iter().flat_map(HashMap::values) {
            lock(&tray.stale).insert(inquiry.clone());
            tray.bell.notify_one();
        }
    }

    fn withdraw(&mut self, seat: u64, inquiry: &Inquiry) {
        if let Some(trays) = self.trays.get_mut(inquiry) {
            trays.remove(&seat);
            if trays.is_empty() {
                self.trays.remove(inquiry);
            }
        }
    }
}

impl Seat {
    /// Every change to a state that is read after this is announced.
    pub fn follow(&mut self, inquiry: &Inquiry) {
        if self.interests.insert(inquiry.clone()) {
            let trays = &mut lock(&self.board.0).trays;
            trays.entry(inquiry.clone()).or_default().insert(self.number, self.tray.clone());
        }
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
        self.interests.iter().for_each(|inquiry| board.withdraw(self.number, inquiry));
    }
}
