//! Task events, with the details and typed fields that scripts read.

use model::EventKind;

use crate::TaskEvent;
use crate::duration::{self, nanoseconds};

/// Stands for an outcome that nobody knows, which must not read as success.
const UNKNOWN_EXIT_CODE: i32 = -1;

pub fn task_event(event: &model::TaskEvent) -> TaskEvent {
    let mut view = TaskEvent {
        r#type: event.kind.title().into(),
        time: event.at.0,
        display_message: event.kind.to_string(),
        ..Default::default()
    };
    let mut detail = |key: &str, value: &dyn ToString| {
        view.details.insert(key.to_owned(), value.to_string());
        value.to_string()
    };
    match &event.kind {
        EventKind::Setup
        | EventKind::Fetching { .. }
        | EventKind::Furnishing { .. }
        | EventKind::Adopted
        | EventKind::DirectoryLost => {
            view.message = detail("message", &event.kind);
        }
        EventKind::SetupFailed { reason } => view.setup_error = detail("setup_error", reason),
        EventKind::StartFailed { reason } => view.driver_error = detail("driver_error", reason),
        EventKind::Preparing { message } => view.driver_message = detail("driver_message", message),
        EventKind::FetchFailed { reason } => view.download_error = detail("download_error", reason),
        EventKind::Exited(exit) => {
            (view.exit_code, view.signal) = (exit.code, exit.signal.unwrap_or(0));
            detail("exit_code", &view.exit_code);
            detail("signal", &view.signal);
            detail("oom_killed", &exit.oom_killed);
            if exit.oom_killed {
                view.message = detail("exit_message", &"OOM Killed");
            }
        }
        EventKind::OutcomeUnknown { .. } => {
            view.exit_code = UNKNOWN_EXIT_CODE;
            detail("exit_code", &UNKNOWN_EXIT_CODE);
            view.message = detail("exit_message", &event.kind);
        }
        EventKind::Restarting { delay, reason } => {
            view.start_delay = nanoseconds(*delay);
            detail("start_delay", &view.start_delay);
            view.restart_reason = detail("restart_reason", reason);
        }
        EventKind::NotRestarting { reason } => {
            view.fails_task = true;
            detail("fails_task", &true);
            view.restart_reason = detail("restart_reason", reason);
        }
        EventKind::RestartRequested => view.restart_reason = detail("restart_reason", &event.kind),
        EventKind::CheckFailed { .. } => {
            view.restart_reason = detail("restart_reason", &event.kind)
        }
        EventKind::ServiceRefused { reason } => view.message = detail("message", reason),
        EventKind::TemplateRestart | EventKind::TokenRestart => {
            view.restart_reason = detail("restart_reason", &event.kind)
        }
        EventKind::Template { message } => view.message = detail("message", message),
        EventKind::Signalled { signal } => view.task_signal = detail("signal", signal),
        EventKind::Killing { timeout } => {
            view.kill_timeout = nanoseconds(*timeout);
            detail("kill_timeout", &duration::format(*timeout));
        }
        EventKind::SiblingFailed { task } => view.failed_sibling = detail("failed_sibling", task),
        EventKind::Received
        | EventKind::Started
        | EventKind::DelayingShutdown { .. }
        | EventKind::Killed
        | EventKind::LeaderEnded
        | EventKind::PrestopCut { .. }
        | EventKind::DiskNotArrived
        | EventKind::CleanedUp
        | EventKind::LeaseExpired
        | EventKind::WaitingForVolume { .. }
        | EventKind::PluginUnhealthy { .. }
        | EventKind::MainTasksEnded => {}
    }
    view
}
