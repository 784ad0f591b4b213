//! Turns a seed into rounds of faults.

use std::time::Duration;

use fastrand::Rng;

use super::faults::{Fault, Kind};
use super::network::{COUNT, Host, Role};

/// Faults that strike together, and are healed together.
pub struct Round {
    cards: Vec<Card>,
    pub lasts: Duration,
    /// Often too short for the cluster to recover before the next round.
    pub respite: Duration,
}

/// A fault whose host is known only once it is known who leads and who writes.
#[derive(Clone, Copy)]
struct Card {
    kind: Kind,
    role: Role,
    /// How many places the host comes after the chief of its role.
    offset: usize,
    towards: Option<Role>,
}

impl Round {
    /// `chief` names the host that matters most in a role.
    pub fn faults(&self, chief: impl Fn(Role) -> Host) -> Vec<Fault> {
        let mut faults: Vec<Fault> = Vec::new();
        for &Card { kind, role, offset, towards } in &self.cards {
            let first = chief(role).index + offset;
            let mut hosts = (first..first + COUNT).map(|at| Host { role, index: at % COUNT });
            let host = hosts.find(|&host| faults.iter().all(|fault| fault.host != host)).unwrap();
            faults.push(Fault { kind, host, towards });
        }
        faults
    }
}

/// Deals whole decks until they last for `length`, and at least one. A deck has each kind of fault
/// for each role.
pub fn deal(rng: &mut Rng, length: Duration) -> Vec<Round> {
    // The first deck is brief, so it spends no card on a bystander.
    let mut rounds = deck(rng, &[0], &[5_000]);
    while rounds.iter().map(|round| round.lasts + round.respite).sum::<Duration>() < length {
        // From less than an election to more than an election and the wait for a lease.
        rounds.extend(deck(rng, &[0, 0, 0, 1, 2], &[2_000, 6_000, 15_000, 25_000]));
    }
    rounds
}

fn deck(rng: &mut Rng, offsets: &[usize], longest_milliseconds: &[u64]) -> Vec<Round> {
    let mut cards = Vec::new();
    for (role, kind) in Role::ALL.into_iter().flat_map(|role| Kind::ALL.map(|kind| (role, kind))) {
        let towards = match (kind, role) {
            (Kind::Kill | Kind::Pause, _) | (_, Role::Node) => None,
            (_, Role::Etcd) => pick(rng, &[None, Some(Role::Etcd), Some(Role::Server)]),
            (_, Role::Server) => pick(rng, &[None, Some(Role::Etcd), Some(Role::Node)]),
        };
        cards.push(Card { kind, role, offset: pick(rng, offsets), towards });
    }
    rng.shuffle(&mut cards);
    let mut rounds = Vec::new();
    while !cards.is_empty() {
        let rest = cards.len().saturating_sub(rng.usize(1..=COUNT));
        let longest = pick(rng, longest_milliseconds);
        rounds.push(Round {
            cards: cards.split_off(rest),
            lasts: Duration::from_millis(rng.u64(longest / 2..longest)),
            respite: Duration::from_millis(rng.u64(..longest / 2)),
        });
    }
    rounds
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
