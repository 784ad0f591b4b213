//! The kinds of fault. Each seed switches on its own mix, since a fault that is always on can hide
//! the bugs that only its absence reaches. The notes on which runs have which are of those mixes.

use std::collections::BTreeSet;
use std::ops::{RangeBounds, RangeInclusive};

use fastrand::Rng;

macro_rules! faults {
    ($($(#[$doc:meta])* $fault:ident $weight:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Fault {
            $($(#[$doc])* $fault,)*
        }

        impl Fault {
            /// With how often each strikes by itself. Those at 0 strike at a step or a message.
            pub const ALL: &[(Self, u32)] = &[$((Self::$fault, $weight),)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$fault => stringify!($fault),)*
                }
            }
        }
    };
}

faults! {
    AgentCrash 4,
    /// Just before or after a step's effect, or a ledger write's.
    CrashAtStep 0,
    PowerCut 2,
    /// While the agent is down: its ledger is deleted, or is an older copy.
    LostLedger 0,
    LostDataDir 0,
    /// Under a living agent too.
    LostRunDir 1,
    RemovedDirectory 1,
    /// The agent is started once only to stop everything.
    Cleanup 0,
    KeeperKilled 3,
    KeeperPaused 1,
    ProcessStuck 1,
    FrozenFromOutside 1,
    FullDisk 1,
    HungStep 0,
    /// The step reports a failure, whether or not it had its effect.
    FailedStep 0,
    /// The launch happens long after it was asked for.
    LateLaunch 0,
    ServerCrash 2,
    Partition 2,
    /// Messages are dropped, repeated, and held back behind later ones.
    BadNetwork 0,
    Replay 2,
    /// An assignment of another cluster, or of a deposed leader, that fits the node's session.
    FalseAssignment 0,
    ClockDrift 0,
    ClockJump 1,

    // Only runs with volumes have those of this paragraph.
    /// The machine stays off until it is marked down, and an operator fences it.
    LongOutage 1,
    PluginAbsent 1,
    /// It is absent as the agent starts.
    PluginLate 0,
    PluginKilled 1,
    PluginHung 1,
    /// A plugin answers with an error, and does nothing.
    RefusedCall 0,
    /// A plugin does as it is asked, and answers with an error.
    LostAnswer 0,
    /// The call has its effect late, perhaps after its caller has given up.
    SlowCall 0,
    VanishedMount 1,

    // Only runs with containers have those of this paragraph.
    SlowPull 0,
    /// No image can be fetched for a while.
    RegistryDown 1,
    /// An image or a network can never be had as the job asks for it.
    UnfitFixture 0,
    /// Every image that is not pinned goes.
    ImagesCollected 2,
    /// An ADD fails halfway, or its agent dies in it.
    HalfMadeNetwork 0,
    /// Every DEL fails halfway for a while.
    NetworksStuck 1,

    // Only runs with leases have this.
    /// Another server takes the lead, while the old one runs on and keeps some nodes talking to it.
    LeaderDeposed 2,

    // Only some runs have this, whatever else they have.
    /// An agent is started only to stop the host's work in order, and the host is then rebooted.
    Shutdown 2,
}

const OF_PLUGINS: RangeInclusive<Fault> = Fault::PluginAbsent..=Fault::VanishedMount;
const OF_CONTAINERS: RangeInclusive<Fault> = Fault::SlowPull..=Fault::NetworksStuck;

#[derive(Debug, Default)]
pub(crate) struct Mix(BTreeSet<Fault>);

impl Mix {
    pub fn random(rng: &mut Rng) -> Self {
        Self::among(..Fault::SlowPull, rng)
    }

    pub fn every(has_volumes: bool, has_containers: bool) -> Self {
        let can_strike = |fault: &Fault| {
            (has_volumes || !OF_PLUGINS.contains(fault))
                && (has_containers || !OF_CONTAINERS.contains(fault))
        };
        Self(Fault::ALL.iter().map(|(fault, _)| *fault).filter(can_strike).collect())
    }

    /// A calm run keeps only the faults of servers, messages and clocks, and agents' crashes.
    pub fn spare_the_hosts(&mut self) {
        let mild = Fault::ServerCrash..=Fault::LongOutage;
        let is_mild =
            |it| mild.contains(&it) || matches!(it, Fault::AgentCrash | Fault::LeaderDeposed);
        self.0.retain(|fault| is_mild(*fault));
    }

    pub fn add(&mut self, fault: Fault) {
        self.0.insert(fault);
    }

    pub fn add_those_of_containers(&mut self, rng: &mut Rng) {
        self.0.append(&mut Self::among(OF_CONTAINERS, rng).0);
    }

    pub fn add_those_of_leases(&mut self, rng: &mut Rng) {
        self.0.insert(Fault::Partition);
        self.0.extend([Fault::LeaderDeposed, Fault::ClockDrift].into_iter().filter(|_| rng.bool()));
    }

    fn among(range: impl RangeBounds<Fault>, rng: &mut Rng) -> Self {
        let in_ten = [3, 5, 7, 10][rng.usize(..4)];
        let faults = Fault::ALL.iter().map(|(fault, _)| *fault).filter(|it| range.contains(it));
        Self(faults.filter(|_| rng.u32(..10) < in_ten).collect())
    }

    /// Leaves out those that would have nothing to strike.
    pub fn without_storage(mut self) -> Self {
        self.0.retain(|fault| *fault < Fault::LongOutage);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.0.contains(&fault)
    }

    pub fn pick(&self, rng: &mut Rng) -> Option<Fault> {
        let on = || Fault::ALL.iter().filter(|(fault, _)| self.has(*fault));
        let mut ticket = rng.u32(..on().map(|(_, weight)| weight).sum::<u32>().max(1));
        let drawn = on().find(|(_, weight)| {
            let is_drawn = ticket < *weight;
            ticket = ticket.saturating_sub(*weight);
            is_drawn
        });
        drawn.map(|(fault, _)| *fault)
    }
}
