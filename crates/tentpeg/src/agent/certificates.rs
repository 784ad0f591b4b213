//! The agent's certificates, from its start and after each SIGHUP.

use std::sync::Arc;

use anyhow::Result;
use transport::Tls;

use super::config::TlsConfig;

#[derive(Clone)]
pub(super) struct Certificates {
    pub tls: Tls,
    /// Held during a reload, so that an earlier one cannot finish after a later one.
    config: Arc<tokio::sync::Mutex<TlsConfig>>,
    is_on: bool,
}

impl Certificates {
    pub fn load(config: TlsConfig) -> Result<Self> {
        let tls = Tls::load(&config.settings)?;
        if let Some(flaw) = tls.flaw() {
            tracing::warn!("tls.cert_file needs replacing, as {flaw}");
        }
        Ok(Self { tls, is_on: config.is_on(), config: Arc::new(config.into()) })
    }

    /// It does not wait, since the files may be on a disk that hangs. Call it within a runtime.
    pub fn reload(&self) {
        if !self.is_on {
            return tracing::info!(
                "SIGHUP changes nothing: to apply new settings, restart the agent"
            );
        }
        let Self { tls, config, .. } = self.clone();
        tokio::task::spawn_blocking(move || {
            let config = config.blocking_lock();
            match config.read_again().and_then(|settings| Ok(tls.reload(&settings)?)) {
                Ok(()) => tracing::info!("reloaded the tls block; other settings need a restart"),
                Err(error) => tracing::error!("keeping the old certificates: {error:#}"),
            }
        });
    }
}
