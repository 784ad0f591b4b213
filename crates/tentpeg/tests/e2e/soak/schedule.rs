//! What a seed and a length decide: all that is done, in which order, and with which pauses.

use std::time::Duration;

use fastrand::Rng;

use super::cast::Node;
use super::faults::Fault;
use super::flatness::{FEWEST_SAMPLES, warm_up};

/// A round that takes longer is made up for by those that follow.
const PACE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub struct Round {
    pub number: u32,
    /// Where the container, the two pool jobs and the CSI volume's job go.
    pub nodes: [Node; 4],
    pub purges: bool,
    /// As the jobs start, as they stop, and as their volumes are deleted.
    pub blows: [Blow; 3],
}

#[derive(Debug, PartialEq)]
pub struct Blow {
    pub after: Duration,
    pub faults: Vec<Fault>,
    pub lasts: Duration,
}

impl Round {
    pub fn due(&self) -> Duration {
        PACE * self.number
    }
}

pub fn deal(seed: u64, length: Duration) -> Vec<Round> {
    let count = (length.as_secs() / PACE.as_secs()) as usize;
    assert!(count >= FEWEST_SAMPLES, "a soak takes {:?} at least", PACE * FEWEST_SAMPLES as u32);
    let mut dealer = Dealer { rng: Rng::with_seed(seed), deck: Vec::new() };
    // To show a slow leak, the server's last run must have warmed up before it is judged.
    let server_kills = warm_up(count) / 2;
    (0..count).map(|number| dealer.round(number as u32, number < server_kills)).collect()
}

/// It deals from a shuffled deck, so that even a short run has every fault.
struct Dealer {
    rng: Rng,
    deck: Vec<Fault>,
}

impl Dealer {
    fn round(&mut self, number: u32, kills_server: bool) -> Round {
        let mut blows = [(); 3].map(|()| self.blow());
        if kills_server {
            blows[self.rng.usize(..3)].faults.push(Fault::KillServer);
        }
        let nodes = [(); 4].map(|()| Node::BOTH[self.rng.usize(..2)]);
        Round { number, nodes, purges: self.rng.bool(), blows }
    }

    fn blow(&mut self) -> Blow {
        let count = [0, 1, 1, 2][self.rng.usize(..4)];
        Blow {
            // From 1 ms to half a second, to fall inside quick steps as well as slow ones.
            after: Duration::from_secs_f64(500_f64.powf(self.rng.f64()) / 1000.0),
            faults: (0..count).map(|_| self.draw()).collect(),
            lasts: Duration::from_millis(self.rng.u64(..2000)),
        }
    }

    fn draw(&mut self) -> Fault {
        if self.deck.is_empty() {
            self.deck = Fault::deck(&mut self.rng);
            self.rng.shuffle(&mut self.deck);
        }
        self.deck.pop().unwrap()
    }
}

#[test]
fn a_seed_fixes_the_schedule_and_the_server_is_spared_once_it_is_judged() {
    let hour = Duration::from_secs(3600);
    let rounds = deal(7, hour);
    assert_eq!(rounds, deal(7, hour));
    assert_ne!(rounds, deal(8, hour));

    let kills_server =
        |round: &Round| round.blows.iter().any(|blow| blow.faults.contains(&Fault::KillServer));
    let (early, judged) = rounds.split_at(warm_up(rounds.len()));
    assert!(early.iter().any(kills_server) && !judged.iter().any(kills_server));
}
