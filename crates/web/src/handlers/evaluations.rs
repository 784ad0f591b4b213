//! Evaluations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use api::view;
use axum::response::Response;
use model::acl::NamespaceCapability::ReadJob;
use model::{EvalId, Evaluation, Index, JobKey};
use server::{Kind, State};

use crate::access::Scope;
use crate::error::{Error, Result};
use crate::listing::{self, Filter};
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Evaluations))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    match state.evaluation(request.id()?) {
        Some(eval) if !request.query.flag("related")? => Ok(eval.stamps.modify_index),
        _ => job_changed(state, request),
    }
}

/// Covers all else that belongs to the evaluation's job.
pub fn job_changed(state: &State, request: &Request) -> Result<Index> {
    let eval = state.evaluation(request.id()?);
    Ok(eval.map_or(state.changed(Kind::Evaluations), |eval| state.job_changed(&eval.job)))
}

pub fn matching<'a>(
    state: &'a State,
    scope: Scope,
    prefix: &str,
) -> impl Iterator<Item = &'a Arc<Evaluation>> {
    let evals =
        listing::ids_with::<EvalId>(prefix).into_iter().flat_map(|ids| state.evaluations(ids));
    evals.filter(move |eval| scope.holds(&eval.job.namespace))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    respond(request, asked_for(state, request))
}

pub fn of_job(state: &State, request: &Request) -> Result<Response> {
    respond(request, state.job_evaluations(&request.job_key()?).collect())
}

pub fn count(state: &State, request: &Request) -> Result<Response> {
    let filter = Filter::of(request)?;
    let passes = |eval| filter.passes(|| view::evaluation(eval)).map(u64::from);
    let count =
        asked_for(state, request).into_iter().map(|eval| passes(eval)).sum::<Result<u64>>()?;
    request.json(&api::EvaluationCount { count })
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let eval = state.evaluation(request.id()?).ok_or_else(|| Error::not_found("eval"))?;
    let mut shown = view::evaluation(eval);
    if request.query.flag("related")? {
        let others = related(state, eval).into_iter().filter_map(|id| state.evaluation(id));
        shown.related_evals = others.map(|other| view::evaluation(other)).collect();
        shown.related_evals.sort_by_key(|other| other.create_index);
    }
    request.json(&shown)
}

/// The others that can be reached through links, followed either way.
fn related(state: &State, start: &Evaluation) -> BTreeSet<EvalId> {
    let mut links: BTreeMap<EvalId, Vec<EvalId>> = BTreeMap::new();
    for eval in state.job_evaluations(&start.job) {
        for other in [eval.previous, eval.blocked].into_iter().flatten() {
            links.entry(eval.id).or_default().push(other);
            links.entry(other).or_default().push(eval.id);
        }
    }
    let (mut reached, mut frontier) = (BTreeSet::new(), vec![start.id]);
    while let Some(id) = frontier.pop() {
        reached.insert(id);
        frontier.extend(links.remove(&id).unwrap_or_default());
    }
    reached.remove(&start.id);
    reached
}

fn asked_for<'a>(state: &'a State, request: &Request) -> Vec<&'a Arc<Evaluation>> {
    let (job, status) = (request.query.text("job"), request.query.text("status"));
    let is_asked = |eval: &&Arc<Evaluation>| {
        job.is_none_or(|job| job == eval.job.id.as_str())
            && status.is_none_or(|status| status == eval.status.name())
    };
    match (job, request.namespaces(), request.prefix()) {
        // The route's need has been met in this namespace.
        (Some(id), Some(namespace), "") => {
            state.job_evaluations(&JobKey { namespace, id: id.into() }).filter(is_asked).collect()
        }
        (.., prefix) => {
            matching(state, Scope::of(request, ReadJob), prefix).filter(is_asked).collect()
        }
    }
}

fn respond(request: &Request, evals: Vec<&Arc<Evaluation>>) -> Result<Response> {
    let items = evals.into_iter().map(|eval| ((eval.stamps.create_index, eval.id), &**eval));
    listing::respond(request, items, view::evaluation, view::evaluation)
}
