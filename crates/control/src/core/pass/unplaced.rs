//! Looks for a node for a seat, and tries those that found none again as things change.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use scheduler::{Among, Askers, Position, Seat, askers};

use super::{Pass, has_new_cause};
use crate::core::agenda::{Backlog, Unplaced};

impl Pass<'_> {
    pub fn find_room(&mut self, seat: &Seat, was_unplaced: bool) {
        let Some(snapshot) = self.core.state().snapshot(&self.key) else { return };
        if snapshot.is_particular(seat) {
            if self.place(seat, Among::AllNodes, was_unplaced).is_err() {
                let unplaced = self.backlog.unplaced.entry(seat.group.clone()).or_default();
                unplaced.particular.insert(seat.clone());
                unplaced.metrics = None;
            }
            return;
        }
        let (is_bound, homes) = match seat.position {
            Position::Node(node) => (true, BTreeSet::from([node])),
            Position::Instance(_) | Position::Canary(_) => (false, snapshot.roster.homes(seat)),
        };
        // Once a seat has been refused everywhere, the others of its group need try only at home.
        let known_full = self.backlog.unplaced.get(&seat.group).is_some_and(|it| it.is_known_full)
            && (homes.is_empty() || !self.has_distinct_property);
        let among = if is_bound || known_full { Among::Only(&homes) } else { Among::AllNodes };
        let Err(metrics) = self.place(seat, among, was_unplaced) else { return };

        let unplaced = self.backlog.unplaced.entry(seat.group.clone()).or_default();
        // A job for every node does not miss the nodes that its own rules exclude.
        if !is_bound || !metrics.exhausted.is_empty() {
            unplaced.seats.insert(seat.clone());
        }
        for &home in &homes {
            unplaced.by_home.entry(home).or_default().insert(seat.clone());
        }
        if matches!(among, Among::AllNodes) {
            (unplaced.metrics, unplaced.is_known_full) = (Some(metrics), true);
        }
    }

    /// Tries one unplaced seat on the nodes that have gained room. Returns whether there was one.
    pub fn retry_one(&mut self) -> bool {
        let mut groups = self.backlog.unplaced.iter_mut();
        let Some((group, unplaced)) = groups.find(|(_, unplaced)| !unplaced.retry.is_empty())
        else {
            return self.retry_particular();
        };
        let (group, nodes) = (group.clone(), mem::take(&mut unplaced.retry));
        if self.job.as_ref().is_none_or(|job| job.spec.kind.runs_on_every_node()) {
            return true;
        }
        let Some(seat) = unplaced.seats.first().cloned() else {
            // With room untried, the group is no longer known to fit nowhere.
            (unplaced.is_known_full, unplaced.metrics) = (false, None);
            unplaced.by_home.clear();
            return true;
        };
        let result = self.place(&seat, Among::Only(&nodes), true);
        let Some(Unplaced { seats, retry, metrics, .. }) = self.backlog.unplaced.get_mut(&group)
        else {
            return true;
        };
        match result {
            Ok(()) => {
                seats.remove(&seat);
                *retry = nodes;
            }
            // The reasons on record are out of date, and will be looked up again.
            Err(news) => drop(metrics.take_if(|known| has_new_cause(&news, known))),
        }
        true
    }

    pub fn share_out_room(&mut self) {
        let Backlog { room, freed, unplaced, sorted, .. } = &mut self.backlog;
        let mut room = mem::take(room);
        // A replacement may take its predecessor's value, and so fit where no other seat does.
        let may_move = self.job.as_ref().is_some_and(|job| !job.spec.kind.runs_on_every_node());
        let seats_differ = may_move && unplaced.values().any(|it| !it.by_home.is_empty());
        let tries_all = self.has_distinct_property && (seats_differ || !room.is_empty());
        if tries_all && !unplaced.is_empty() {
            room.extend(self.core.state().nodes(..).map(|node| node.info.id));
        }
        room.extend(mem::take(freed));
        let room = Arc::new(room);
        for unplaced in unplaced.values_mut() {
            let retries = unplaced.particular.iter().rev().map(|seat| (seat.clone(), room.clone()));
            unplaced.particular_retries.extend(retries);
            let at_home = room.iter().filter_map(|node| unplaced.by_home.remove(node)).flatten();
            sorted.extend(at_home.map(|seat| (Reverse(false), seat)));
            unplaced.retry.extend(&*room);
        }
    }

    /// A CSI volume is on no one node, so the seats that ask for it are tried again on all.
    pub fn share_out_volumes(&mut self) {
        let Backlog { volumes, unplaced, sorted, .. } = &mut self.backlog;
        let volumes = mem::take(volumes);
        for group in self.job.iter().flat_map(|job| &job.spec.groups) {
            let Some(unplaced) = unplaced.get_mut(&group.name) else { continue };
            let seat_at =
                |index| Seat { group: group.name.clone(), position: Position::Instance(index) };
            let mut concerns_all = false;
            for asker in volumes.iter().flat_map(|volume| askers(&self.key, group, &volume.id)) {
                match asker {
                    // Whether its volume exists decides whether it is particular.
                    Askers::Owner(index) => {
                        let seat = seat_at(index);
                        if unplaced.particular.contains(&seat) || unplaced.seats.contains(&seat) {
                            sorted.insert((Reverse(false), seat));
                        }
                    }
                    Askers::Instance(index) if !unplaced.particular.is_empty() => {
                        let seat = seat_at(index);
                        sorted.extend(
                            unplaced.particular.contains(&seat).then_some((Reverse(false), seat)),
                        );
                    }
                    _ => concerns_all = true,
                }
            }
            if concerns_all {
                let at_home = mem::take(&mut unplaced.by_home).into_values().flatten();
                let seats = at_home.chain(unplaced.particular.iter().cloned());
                sorted.extend(seats.map(|seat| (Reverse(false), seat)));
                unplaced.retry.extend(self.core.state().nodes(..).map(|node| node.info.id));
                unplaced.metrics = None;
            }
        }
    }

    /// Returns whether there was a seat to try.
    fn retry_particular(&mut self) -> bool {
        let mut groups = self.backlog.unplaced.values_mut();
        let Some((seat, nodes)) = groups.find_map(|it| it.particular_retries.pop()) else {
            return false;
        };
        let is_unplaced = |unplaced: &Unplaced| unplaced.particular.contains(&seat);
        if self.backlog.unplaced.get(&seat.group).is_some_and(is_unplaced) {
            let is_placed = self.place(&seat, Among::Only(&nodes), true).is_ok();
            let unplaced = self.backlog.unplaced.entry(seat.group.clone()).or_default();
            if is_placed {
                unplaced.remove(&seat);
            } else if unplaced.particular.first() == Some(&seat) {
                unplaced.metrics = None;
            }
        }
        true
    }
}
