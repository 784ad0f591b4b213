//! One round: what it asks a provider, and what the answers make of the provider's record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::controller::{Answer, Call, Code, Fault, Listed, Page};
use model::{
    ErrandId, Feature, Index, Listing, PluginId, Pool, Profile, ProfileName, Profiles, Provider,
    ProviderKey, Topology, Uptime,
};

use crate::limits::{self, MAX_LISTING_BYTES};
use crate::{State, admit};

const PAGE_SIZE: u32 = 200;
/// A plugin whose tokens lead in a circle is not followed for ever.
const MAX_PAGES: u32 = 5000;
const MAX_RESTARTS: u32 = 3;

/// Each is answered, or fails and is asked again, apart from the others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    Capacity(ProfileName),
    Volumes,
}

pub(super) struct Round {
    key: ProviderKey,
    /// Otherwise it asks only what earlier rounds left unanswered.
    pub is_whole: bool,
    /// What is unanswered by then has failed.
    pub deadline: Uptime,
    /// What is unanswered by then is left to a later round, as something else waits for this one.
    pub cut_at: Option<Uptime>,
    pub errands: BTreeMap<ErrandId, Question>,
    /// Those with no good answer so far.
    pub unanswered: BTreeSet<Question>,
    /// What overdue operations have taken since it began, which its answers may not show.
    pub taken: u64,
    /// A volume's record has gone since it began.
    pub is_listing_stale: bool,
    /// The provider's profiles, as they were when it began.
    profiles: Profiles,
    /// The node's, if the plugin has a use for it.
    topology: Option<Topology>,
    lists: bool,
    capacities: BTreeMap<ProfileName, Result<u64, String>>,
    listed: Option<Result<(), String>>,
    pager: Pager,
}

#[derive(Default)]
struct Pager {
    found: Listing,
    bytes: usize,
    token: String,
    pages: u32,
    restarts: u32,
}

impl Round {
    pub fn new(
        state: &State,
        key: &ProviderKey,
        only: Option<&BTreeSet<Question>>,
        deadline: Uptime,
    ) -> Option<Self> {
        let (controller, _) = state.provider_facts(key).ok()?;
        let profiles = state.profiles().filter(|profile| {
            controller.has(Feature::GetCapacity) && profile.selector.selects(&key.plugin)
        });
        let profiles: Profiles = profiles.map(|it| (it.name.clone(), it.clone())).collect();
        let lists = controller.has(Feature::ListVolumes);
        let capacities = profiles.keys().cloned().map(Question::Capacity);
        let questions = capacities.chain(lists.then_some(Question::Volumes));
        Some(Self {
            key: key.clone(),
            is_whole: only.is_none(),
            deadline,
            cut_at: None,
            errands: BTreeMap::new(),
            unanswered: questions.filter(|it| only.is_none_or(|only| only.contains(it))).collect(),
            taken: 0,
            is_listing_stale: false,
            profiles,
            topology: state.provider_topology(key).cloned(),
            lists,
            capacities: BTreeMap::new(),
            listed: None,
            pager: Pager::default(),
        })
    }

    pub fn call_for(&self, question: &Question) -> Call {
        match question {
            Question::Capacity(name) => Call::Capacity {
                shape: self.profiles.get(name).map(|profile| profile.shape()).unwrap_or_default(),
                topology: self.topology.clone(),
            },
            Question::Volumes => Call::ListVolumes {
                page: Page { size: PAGE_SIZE, token: self.pager.token.clone() },
            },
        }
    }

    /// Returns whether the question has to be asked again, for another page.
    pub fn hear(
        &mut self,
        state: &State,
        question: &Question,
        result: Result<Answer, Fault>,
    ) -> bool {
        match (question, result) {
            (Question::Capacity(name), Ok(Answer::Capacity { bytes })) => {
                self.capacities.insert(name.clone(), Ok(bytes));
                self.unanswered.remove(question);
            }
            (Question::Volumes, Ok(Answer::Volumes { entries, next_token })) => {
                self.take_page(state, entries);
                if next_token.is_empty() {
                    self.listed = Some(Ok(()));
                    self.unanswered.remove(question);
                } else if self.pager.pages < MAX_PAGES {
                    self.pager.token = next_token;
                    return true;
                } else {
                    self.fail(question, format!("its list has more than {MAX_PAGES} pages"));
                }
            }
            // CSI's way of saying that a token is no longer good.
            (Question::Volumes, Err(Fault { code: Code::Aborted, .. }))
                if self.pager.restarts < MAX_RESTARTS =>
            {
                self.pager = Pager { restarts: self.pager.restarts + 1, ..Pager::default() };
                return true;
            }
            // An agent that has just started says this, and it tells nothing of the pool.
            (_, Err(Fault { code: Code::NotSent, .. })) => {}
            (_, Err(fault)) => self.fail(question, fault.message),
            (_, Ok(_)) => self.fail(question, "the plugin's answer is to another call".into()),
        }
        false
    }

    pub fn fail(&mut self, question: &Question, why: String) {
        let why = limits::fit_pool_message(why);
        match question {
            Question::Capacity(name) => drop(self.capacities.insert(name.clone(), Err(why))),
            Question::Volumes => self.listed = Some(Err(why)),
        }
    }

    /// What has no answer at all stays as it was.
    pub fn apply(&self, state: &State, provider: &mut Provider) {
        let old = std::mem::take(&mut provider.pools);
        let mut profiles: Vec<&Profile> = Vec::new();
        for (name, asked) in &self.profiles {
            let current = state.profile(name).filter(|it| it.selector.selects(&self.key.plugin));
            if current.is_none_or(|current| current.difference(asked).is_some()) {
                continue;
            }
            let Some(mut pool) = self.pool(name, old.get(name)) else { continue };
            let shares = |other: &&&Profile| {
                let (theirs, before) =
                    (&provider.pools[&other.name], |it| old.get(it).map(|it| &it.disk));
                let is_measured = pool.trouble.is_none() && theirs.trouble.is_none();
                known_to_share(&self.key.plugin, asked, other).unwrap_or_else(
                    || match is_measured {
                        true => are_alike(pool.free_bytes, theirs.free_bytes),
                        false => before(name).is_some() && before(name) == before(&other.name),
                    },
                )
            };
            if let Some(other) = profiles.iter().find(shares) {
                pool.disk = provider.pools[&other.name].disk.clone();
            }
            provider.pools.insert(name.clone(), pool);
            profiles.push(asked);
        }
        self.apply_listing(state.index(), &mut provider.listing);
    }

    fn pool(&self, name: &ProfileName, old: Option<&Pool>) -> Option<Pool> {
        let (free_bytes, trouble) = match self.capacities.get(name) {
            Some(Ok(bytes)) => (bytes.saturating_sub(self.taken), None),
            Some(Err(why)) => (0, Some(why.clone())),
            None => old.map(|old| (old.free_bytes, old.trouble.clone()))?,
        };
        let unrelieved = old.filter(|old| free_bytes <= old.free_bytes);
        let refusal = unrelieved.and_then(|old| old.refusal.clone());
        Some(Pool { free_bytes, disk: name.clone(), trouble, refusal })
    }

    fn apply_listing(&self, index: Index, listing: &mut Arc<Listing>) {
        let new = match &self.listed {
            _ if !self.lists => Listing::default(),
            Some(Ok(())) if !self.is_listing_stale => self.pager.found.clone(),
            Some(Err(why)) => Listing { trouble: Some(why.clone()), ..Listing::clone(listing) },
            _ => return,
        };
        let new = Listing { index: listing.index, ..new };
        if new != **listing {
            *listing = Arc::new(Listing { index, ..new });
        }
    }

    fn take_page(&mut self, state: &State, entries: Vec<Listed>) {
        let Pager { found, bytes, pages, .. } = &mut self.pager;
        *pages += 1;
        for Listed { backing, .. } in entries {
            if found.volumes.contains_key(&backing.external_id)
                || state.has_record_of(&self.key, &backing.external_id)
                || self.topology.as_ref().is_some_and(|node| !backing.is_reachable_from(node))
                || admit::volume::check_backing(&backing).is_err()
            {
                continue;
            }
            *bytes += limits::size(&(&backing.external_id, &backing));
            if *bytes > MAX_LISTING_BYTES {
                found.is_cut_short = true;
            } else {
                found.volumes.insert(backing.external_id.clone(), backing);
            }
        }
    }
}

/// CSI does not say which disk a profile draws on, but the built-in plugin's parameters do.
fn known_to_share(plugin: &PluginId, one: &Profile, other: &Profile) -> Option<bool> {
    if plugin.as_str() == PluginId::LOCAL {
        let disks =
            [one, other].map(|it| it.parameters.get("disk").map_or("default", String::as_str));
        return Some(disks[0] == disks[1]);
    }
    (one.parameters == other.parameters).then_some(true)
}

/// Two readings of one disk differ a little if anything else writes to it.
fn are_alike(one: u64, other: u64) -> bool {
    one.abs_diff(other) <= one.max(other) / 256
}
