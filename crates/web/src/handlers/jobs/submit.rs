//! Jobs on their way in: parse, validate, plan, register, evaluate and stop.

use std::time::SystemTime;

use api::suggest::quoted;
use api::{
    Admitted, Defaults, DesiredUpdates, JobEvaluateRequest, JobPlanRequest, JobPlanResponse,
    JobRegisterRequest, JobRegisterResponse, JobValidateRequest, JobValidateResponse,
    JobsParseRequest, PlanAnnotations, diff, view,
};
use axum::response::Response;
use jobspec::Source;
use model::acl::NamespaceCapability::{self, ReadJob, SubmitJob};
use model::{Index, NamespaceName};
use server::{Command, GroupPlan, Handle, Plan, Registration, Reply, State};

use crate::access;
use crate::error::{Error, Result};
use crate::handlers::{Order, allocations, eval_id, jobs};
use crate::request::Request;

/// The file sees neither this host's files nor its environment.
pub fn parse(request: &Request) -> Result<Response> {
    let JobsParseRequest { job_hcl, variables, canonicalize } = request.decode()?;
    if job_hcl.is_empty() {
        return Err(Error::invalid("JobHCL: is required"));
    }
    let variables = (!variables.is_empty()).then(|| Source::new("Variables", variables));
    let options = jobspec::Options {
        var_files: variables.into_iter().collect(),
        env: Vec::new(),
        base_dir: None,
        ..jobspec::Options::default()
    };
    let parsed = jobspec::parse_job(Source::new("JobHCL", job_hcl), &options);
    let mut job = parsed.map_err(Error::invalid)?.job;
    if canonicalize {
        api::canonicalize(&mut job);
    }
    request.json(&job)
}

pub fn validate(request: &Request) -> Result<Response> {
    let JobValidateRequest { mut job } = request.decode()?;
    // A job that is meant for another cluster is no less valid, and Nomad's command line passes it.
    let own = request.agent.about.region.as_str();
    let is_foreign = |region: &mut String| !["", "global", own].contains(&region.as_str());
    let foreign = job.as_mut().and_then(|job| job.region.take_if(is_foreign)).map(|other| {
        format!("region {} is not this cluster's, {own:?}: it cannot be run here", quoted(&other))
    });
    let mut verdict = JobValidateResponse { driver_config_validated: true, ..Default::default() };
    match admit(request, job, ReadJob)? {
        Ok(Admitted { mut warnings, .. }) => {
            warnings.extend(foreign);
            verdict.warnings = api::warnings_text(&warnings);
        }
        Err(invalid) => {
            verdict.error = invalid.to_string();
            verdict.validation_errors = invalid.problems;
        }
    }
    request.json(&verdict)
}

pub fn plan(server: &Handle, request: &Request) -> Result<Response> {
    let body: JobPlanRequest = request.decode()?;
    let admitted = admit_to_run(request, body.job)?;
    let warnings = api::warnings_text(&admitted.warnings);
    let plan = server.plan(registration(admitted))?;
    let updates = plan.groups.iter().map(|(name, group)| (name.to_string(), updates(*group)));
    let mut annotations =
        PlanAnnotations { desired_tg_updates: updates.collect(), ..Default::default() };

    let state = server.state();
    add_preemptions(&mut annotations, &plan, &state, request);
    let diff = body.diff.then(|| {
        let current = state.version(plan.job_index).map(|job| &**job);
        let mut difference = jobs::difference(current, &plan.job, true);
        diff::annotate(&mut difference, &annotations);
        difference
    });
    request.json(&JobPlanResponse {
        job_modify_index: plan.job_index.0,
        diff,
        annotations,
        failed_tg_allocs: (!plan.failures.is_empty()).then(|| view::failures(&plan.failures)),
        next_periodic_launch: view::next_launch(&plan.job.spec, SystemTime::now().into()),
        warnings,
        index: state.index().0,
    })
}

pub fn register(request: &Request) -> Result<Order> {
    let body: JobRegisterRequest = request.decode()?;
    if body.preserve_resources {
        return Err(Error::unsupported("PreserveResources"));
    }
    let mut admitted = admit_to_run(request, body.job)?;
    let warnings = std::mem::take(&mut admitted.warnings);
    let registration = Registration {
        submission: body.submission.map(Into::into),
        enforce_index: body.enforce_index.then_some(Index(body.job_modify_index)),
        preserve_counts: body.preserve_counts,
        eval_priority: Some(body.eval_priority).filter(|priority| *priority > 0),
        ..registration(admitted)
    };
    Ok(Order { command: Command::RegisterJob(Box::new(registration)), warnings })
}

pub fn evaluate(request: &Request) -> Result<Order> {
    let JobEvaluateRequest { job_id, eval_options } = request.decode()?;
    request.agreed("JobID", &job_id)?;
    let force_reschedule = eval_options.force_reschedule;
    Ok(Command::EvaluateJob { job: request.job_key()?, force_reschedule }.into())
}

pub fn stop(request: &Request) -> Result<Order> {
    let query = &request.query;
    Ok(Order::from(Command::StopJob {
        job: request.job_key()?,
        purge: query.flag("purge")?,
        skip_shutdown_delay: query.flag("no_shutdown_delay")?,
        eval_priority: query.parsed("eval_priority")?.filter(|priority| *priority > 0),
    }))
}

pub fn acknowledge(reply: &Reply, request: &Request) -> Result<Response> {
    request.json(&JobRegisterResponse {
        eval_id: eval_id(reply),
        eval_create_index: reply.eval.map_or(0, |_| reply.index.0),
        job_modify_index: reply.job_index.unwrap_or_default().0,
        warnings: api::warnings_text(&reply.warnings),
        index: reply.index.0,
    })
}

fn admit_to_run(request: &Request, job: Option<api::Job>) -> Result<Admitted> {
    let admitted = admit(request, job, SubmitJob)?.map_err(Error::invalid)?;
    access::job::judge(&request.permissions, &admitted.spec)?;
    Ok(admitted)
}

/// The outer error is the request's, and the inner one the job's.
fn admit(
    request: &Request,
    job: Option<api::Job>,
    capability: NamespaceCapability,
) -> Result<Result<Admitted, api::Invalid>> {
    let mut job = job.ok_or_else(|| Error::invalid("Job: is required"))?;
    request.agreed("Job.ID", job.id.as_deref().or(job.name.as_deref()).unwrap_or_default())?;

    // Clients fill in the default on either side, so it gives way to the other.
    let default = NamespaceName::default();
    let namespace = request.namespaces().unwrap_or_default();
    job.namespace.take_if(|own| own.is_empty() || own == default.as_str());
    if let Some(own) = &job.namespace
        && namespace != default
        && namespace.as_str() != own
    {
        return Err(Error::parameter(
            "namespace",
            format!("{namespace:?} is not the job's {own:?}"),
        ));
    }
    request.require(job.namespace.as_deref().unwrap_or(&namespace), capability)?;
    Ok(api::admit(&job, Defaults { namespace: &namespace, region: &request.agent.about.region }))
}

fn registration(admitted: Admitted) -> Registration {
    Registration { stopped: admitted.stopped, ..admitted.spec.into() }
}

fn updates(group: GroupPlan) -> DesiredUpdates {
    DesiredUpdates {
        ignore: group.ignore.into(),
        place: group.place.into(),
        migrate: 0,
        preemptions: 0,
        stop: group.stop.into(),
        in_place_update: group.in_place.into(),
        destructive_update: group.destructive.into(),
        canary: group.canary.into(),
    }
}

/// Counts all that a plan would preempt, and lists those that the sender may read.
fn add_preemptions(
    annotations: &mut PlanAnnotations,
    plan: &Plan,
    state: &State,
    request: &Request,
) {
    for (group, victim) in &plan.preempted {
        annotations.desired_tg_updates.entry(group.to_string()).or_default().preemptions += 1;
        let stub = allocations::stub(state, victim.id);
        annotations
            .preempted_allocs
            .extend(stub.filter(|_| allocations::may_read(request, victim)));
    }
}
