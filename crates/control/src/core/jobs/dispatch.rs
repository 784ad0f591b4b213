//! Dispatches of parameterized jobs.

use std::collections::BTreeSet;

use model::{
    Dispatch, Job, JobKey, JobSpec, Launcher, Parameters, Parentage, PayloadRule, Trigger,
};

use crate::core::Core;
use crate::{DispatchOrder, Rejection, Reply, admit};

/// With its parent's, a child's id must fit where any job's does.
const MAX_ID_PREFIX_BYTES: usize = 128;
const MAX_TOKEN_BYTES: usize = 1024;
/// Of the keys that one refusal lists, and of each of them.
const KEYS_LISTED: usize = 8;
const KEY_CHARACTERS_SHOWN: usize = 64;

impl Core {
    pub(super) fn dispatch(
        &mut self,
        parent: &Job,
        order: DispatchOrder,
    ) -> Result<Reply, Rejection> {
        let place = format!("job {:?} cannot be dispatched", parent.spec.key.id);
        let refuse = |reason: String| Rejection::Invalid { place: place.clone(), reason };
        let parameters = parent.spec.parameters();
        let parameters = parameters.ok_or_else(|| refuse("it is not parameterized".into()))?;
        if parent.stopped {
            return Err(refuse("it is stopped".into()));
        }
        check_payload(parameters.payload, &order.dispatch.payload.0).map_err(refuse)?;
        check_meta(parameters, &order).map_err(refuse)?;
        check_options(&order).map_err(refuse)?;
        if let Some(earlier) = self.dispatched_before(parent, &order.dispatch) {
            return Ok(earlier);
        }
        let key = self.dispatched_key(&parent.spec.key, order.id_prefix.as_deref());
        let child = child(&parent.spec, key, order);
        admit::check_job(self.state(), &self.config, &child)?;
        Ok(self.launch(child, Trigger::JobRegister))
    }

    /// As in Nomad, a token counts for as long as its job is kept, whatever has become of that.
    fn dispatched_before(&self, parent: &Job, dispatch: &Dispatch) -> Option<Reply> {
        let token = dispatch.idempotency_token.as_ref()?;
        let mut children = self.state().children(&parent.spec.key).map(|view| view.job);
        let earlier = children.find(|job| {
            job.spec.dispatch().and_then(|it| it.idempotency_token.as_ref()) == Some(token)
        })?;
        let (job_index, child) = (Some(earlier.create_index), Some(earlier.spec.key.clone()));
        Some(Reply { job_index, child, ..Reply::default() })
    }

    fn dispatched_key(&mut self, parent: &JobKey, prefix: Option<&str>) -> JobKey {
        let prefix = prefix.map(|prefix| format!("{prefix}-")).unwrap_or_default();
        let (infix, second) = (Parentage::DISPATCHED, self.now.wall.second());
        loop {
            let id = format!("{}{infix}{prefix}{second}-{:08x}", parent.id, self.rng.u32(..));
            let key = JobKey { namespace: parent.namespace.clone(), id: id.into() };
            if self.state().job(&key).is_none() {
                return key;
            }
        }
    }
}

fn child(parent: &JobSpec, key: JobKey, order: DispatchOrder) -> JobSpec {
    let mut meta = parent.meta.clone();
    meta.extend(order.meta);
    // So that a reference to one that was left out comes to nothing, and not to its own text.
    for optional in parent.parameters().into_iter().flat_map(|it| &it.meta_optional) {
        meta.entry(optional.clone()).or_default();
    }
    JobSpec {
        name: key.id.to_string(),
        key,
        meta,
        priority: order.priority.unwrap_or(parent.priority),
        launcher: parent.periodic().cloned().map(Launcher::Periodic),
        parentage: Some(Parentage {
            parent: parent.key.id.clone(),
            dispatch: Some(order.dispatch),
        }),
        ..parent.clone()
    }
}

fn check_payload(rule: PayloadRule, payload: &[u8]) -> Result<(), String> {
    let limit = Dispatch::MAX_PAYLOAD_BYTES;
    match (rule, payload.len()) {
        (PayloadRule::Required, 0) => Err("it requires a payload".into()),
        (PayloadRule::Forbidden, 1..) => Err("it forbids a payload".into()),
        (_, bytes) if bytes > limit => {
            Err(format!("the payload has {bytes} bytes, and the limit is {limit}"))
        }
        _ => Ok(()),
    }
}

fn check_meta(parameters: &Parameters, order: &DispatchOrder) -> Result<(), String> {
    let Parameters { meta_required, meta_optional, .. } = parameters;
    let allowed: BTreeSet<_> = meta_required.iter().chain(meta_optional).collect();
    let unknown = order.meta.keys().filter(|key| !allowed.contains(key));
    none_of("it does not allow these meta keys", unknown)?;
    let missing = meta_required.iter().filter(|key| !order.meta.contains_key(*key));
    none_of("it requires these meta keys", missing)?;
    let with_nul = order.meta.iter().filter(|(_, value)| value.contains('\0'));
    none_of("the values of these meta keys hold a NUL byte", with_nul.map(|(key, _)| key))
}

fn none_of<'a>(problem: &str, keys: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let shorten = |key: &String| key.chars().take(KEY_CHARACTERS_SHOWN).collect::<String>();
    let keys: Vec<_> = keys.take(KEYS_LISTED).map(shorten).collect();
    if keys.is_empty() { Ok(()) } else { Err(format!("{problem}: {keys:?}")) }
}

fn check_options(order: &DispatchOrder) -> Result<(), String> {
    let is_unfit = |c: char| c.is_control() || matches!(c, ' ' | '/');
    let prefix = order.id_prefix.as_deref().unwrap_or_default();
    let token = order.dispatch.idempotency_token.as_deref().unwrap_or_default();
    if prefix.len() > MAX_ID_PREFIX_BYTES || prefix.contains(is_unfit) {
        Err(format!(
            "the id's prefix must be at most {MAX_ID_PREFIX_BYTES} bytes, with no space, slash or \
             control character"
        ))
    } else if token.len() > MAX_TOKEN_BYTES {
        Err(format!("the idempotency token is longer than {MAX_TOKEN_BYTES} bytes"))
    } else if order.priority.is_some_and(|priority| !(1..=100).contains(&priority)) {
        Err("the priority must be from 1 to 100".into())
    } else {
        Ok(())
    }
}
