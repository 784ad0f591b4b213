//! Services: as a job has them, and as the catalog does.

use model::call::CheckReport;
use model::{AddressMode, CheckKind, Health, ServiceInstance, Weights};

use crate::duration::nanoseconds;
use crate::job::{CheckRestart, Service, ServiceCheck, ServiceWeights};
use crate::{CheckResult, CheckResults, ServiceRegistration};

pub fn service_registration(instance: &ServiceInstance) -> ServiceRegistration {
    ServiceRegistration {
        id: instance.id.clone(),
        service_name: instance.name.clone(),
        namespace: instance.job.namespace.to_string(),
        node_id: instance.node.to_string(),
        datacenter: instance.datacenter.clone(),
        job_id: instance.job.id.to_string(),
        alloc_id: instance.alloc.to_string(),
        tags: instance.tags.clone(),
        address: instance.address.clone(),
        port: instance.port,
        create_index: instance.create_index.0,
        modify_index: instance.modify_index.0,
        health: instance.health.name().into(),
        meta: instance.meta.clone(),
        tagged_addresses: instance.tagged_addresses.clone(),
        weights: weights(instance.weights),
    }
}

pub fn check_results(reports: Vec<CheckReport>) -> CheckResults {
    reports.into_iter().map(|report| (report.id.clone(), check_result(report))).collect()
}

fn check_result(report: CheckReport) -> CheckResult {
    let status = match report.health {
        Health::Passing => "success",
        Health::Critical => "failure",
        other => other.name(),
    };
    CheckResult {
        id: report.id,
        check: report.name,
        group: report.group,
        task: super::id(report.task),
        service: report.service,
        mode: if report.is_readiness { "readiness" } else { "healthiness" }.into(),
        status: status.into(),
        status_code: report.status_code,
        output: report.output,
        timestamp: report.at.and_then(super::time).map_or(0, |at| at.as_second()),
    }
}

fn weights(weights: Weights) -> ServiceWeights {
    ServiceWeights { passing: weights.passing.into(), warning: weights.warning.into() }
}

pub(super) fn block(service: &model::Service) -> Service {
    Service {
        name: service.name.clone(),
        provider: if service.is_for_consul { "consul" } else { "nomad" }.into(),
        port_label: service.port.clone(),
        address: service.address.clone(),
        address_mode: service.address_mode.map_or("auto", AddressMode::name).into(),
        task_name: super::id(service.task.as_ref()),
        tags: service.labels.tags.clone(),
        meta: service.labels.meta.clone(),
        canary_tags: service.canary_labels.tags.clone(),
        canary_meta: service.canary_labels.meta.clone(),
        tagged_addresses: service.tagged_addresses.clone(),
        weights: Some(service.weights).filter(|it| *it != Weights::default()).map(weights),
        on_update: service.on_update.name().into(),
        checks: service.checks.iter().map(check).collect(),
        ..Default::default()
    }
}

fn check(check: &model::Check) -> ServiceCheck {
    let initial = Some(check.initial).filter(|health| *health != Health::Pending);
    ServiceCheck {
        name: check.name.clone(),
        port_label: check.port.clone(),
        address_mode: check.address_mode.map_or("", AddressMode::name).into(),
        task_name: super::id(check.task.as_ref()),
        interval: nanoseconds(check.interval),
        timeout: nanoseconds(check.timeout),
        initial_status: super::id(initial),
        success_before_passing: check.thresholds.success_before_passing.into(),
        failures_before_warning: check.thresholds.failures_before_warning.into(),
        failures_before_critical: check.thresholds.failures_before_critical.into(),
        on_update: check.on_update.name().into(),
        check_restart: check.restart.map(|restart| CheckRestart {
            limit: restart.limit.into(),
            grace: Some(nanoseconds(restart.grace)),
            ignore_warnings: restart.ignore_warnings,
        }),
        notes: check.notes.clone(),
        ..of_kind(check.kind.clone())
    }
}

fn of_kind(kind: CheckKind) -> ServiceCheck {
    let with = |name: &str, tls: Option<model::CheckTls>| {
        let model::CheckTls { server_name, skip_verify } = tls.unwrap_or_default();
        ServiceCheck {
            r#type: name.into(),
            tls_server_name: server_name,
            tls_skip_verify: skip_verify,
            ..Default::default()
        }
    };
    match kind {
        CheckKind::Tcp => with("tcp", None),
        CheckKind::Http(model::HttpCheck { path, method, headers, body, tls }) => ServiceCheck {
            path,
            method,
            header: headers,
            body,
            protocol: if tls.is_some() { "https" } else { "" }.into(),
            ..with("http", tls)
        },
        CheckKind::Grpc { service, tls } => {
            ServiceCheck { grpc_service: service, grpc_use_tls: tls.is_some(), ..with("grpc", tls) }
        }
        CheckKind::Script { command, args } => {
            ServiceCheck { command, args, ..with("script", None) }
        }
    }
}
