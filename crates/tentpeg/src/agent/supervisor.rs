//! Tells systemd, or whatever else has set `NOTIFY_SOCKET`, how the agent stands.

use sd_notify::NotifyState;

/// The ports are open, and the node is supervising its tasks. No server need have answered: a boot
/// must not hang on another machine.
pub(super) fn ready() {
    notify(&[NotifyState::Ready]);
}

/// [`ready`] must follow.
pub(super) fn reloading() {
    let now = NotifyState::monotonic_usec_now().ok();
    notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
}

pub(super) fn stopping() {
    notify(&[NotifyState::Stopping]);
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify the service manager");
    }
}
