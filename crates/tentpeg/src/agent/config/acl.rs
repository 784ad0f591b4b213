//! The `acl` block.

use std::time::Duration;

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use server::AclConfig;

use super::reading::{NO_MEANING, Unhonoured, merge, unquoted};

/// Nomad's, for each of the three.
const DEFAULT_CACHE_TTL: Duration = Duration::from_secs(30);
const CACHE_TTLS: [&str; 3] = ["token_ttl", "policy_ttl", "role_ttl"];

#[derive(Debug, Clone, Copy)]
pub(in crate::agent) struct Acl {
    pub enabled: bool,
    /// How long an agent may rely on what a server said of a token.
    pub token_ttl: Duration,
}

#[derive(Debug, Default)]
pub(super) struct AclSettings {
    pub enabled: bool,
    cache_ttls: [Option<Duration>; CACHE_TTLS.len()],
}

impl AclSettings {
    pub fn read(
        &mut self,
        mut body: Body,
        core: &mut AclConfig,
        unhonoured: &mut Unhonoured,
    ) -> Result<(), Diagnostics> {
        merge(&mut self.enabled, body.bool("enabled")?);
        core.enabled = self.enabled;
        for (key, ttl) in CACHE_TTLS.iter().zip(&mut self.cache_ttls) {
            merge(ttl, body.duration(key)?);
        }
        merge(&mut core.min_token_ttl, body.duration("token_min_expiration_ttl")?);
        merge(&mut core.max_token_ttl, body.duration("token_max_expiration_ttl")?);
        unhonoured.ignore(&mut body, &["replication_token"], NO_MEANING);
        // The line of a misspelt `replication_token` holds a secret.
        body.finish().map_err(|errors| errors.map(unquoted))
    }

    pub fn resolve(&self) -> Acl {
        // A token is cached together with its roles and policies, so the least of the three holds.
        let ttls = self.cache_ttls.map(|ttl| ttl.unwrap_or(DEFAULT_CACHE_TTL));
        let token_ttl = ttls.into_iter().fold(Duration::MAX, Duration::min);
        Acl { enabled: self.enabled, token_ttl }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::config::tests::{BOTH, load};

    #[test]
    fn the_least_of_the_cache_ttls_holds() {
        let ttl = |text| load(&[BOTH, text], &[]).unwrap().acl.token_ttl.as_secs();
        assert_eq!(ttl(""), DEFAULT_CACHE_TTL.as_secs());
        assert_eq!(ttl(r#"acl { token_ttl = "1m", role_ttl = "5s" }"#), 5);
        assert_eq!(ttl(r#"acl { token_ttl = "1m", role_ttl = "2m", policy_ttl = "3m" }"#), 60);
    }

    #[test]
    fn a_mistake_is_refused_and_not_quoted() {
        for (text, expected) in [
            (r#"acl { replication_tokn = "hunter2" }"#, r#"did you mean "replication_token""#),
            (r#"acl { token_min_expiration_ttl = "25h" }"#, "is above"),
        ] {
            let error = load(&[BOTH, text], &[]).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
