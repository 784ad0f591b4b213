//! The tokens of workload identities: JWTs, signed with Ed25519.
//!
//! Neither they nor their key are stored. The key is derived from the one that seals the store, which
//! all servers share. A token follows from its allocation and the time, so an agent that restarts, or
//! asks a new leader, is given the one that its task already has.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use control::State;
use model::acl::{Access, SecretHash, TokenError};
use model::inquiry::SignedToken;
use model::{
    AllocId, Allocation, ClientStatus, Identity, JobId, NamespaceName, TaskName, Timestamp,
    Workload,
};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Handle, clock};

const ALGORITHM: &str = "EdDSA";
const NANOSECONDS: i64 = 1_000_000_000;

/// Times are in seconds since 1970.
#[derive(Serialize, Deserialize)]
struct Claims {
    /// Text if there is one, and a list if there are more.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    aud: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exp: Option<i64>,
    iat: i64,
    jti: Uuid,
    nbf: i64,
    nomad_allocation_id: AllocId,
    nomad_job_id: JobId,
    nomad_namespace: NamespaceName,
    nomad_task: TaskName,
    sub: String,
}

pub(crate) struct Signer {
    pair: Ed25519KeyPair,
    id: Uuid,
}

impl Signer {
    pub(crate) fn new(seed: &[u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
        Self { id: Uuid::new_v5(&Uuid::NAMESPACE_OID, pair.public_key().as_ref()), pair }
    }

    fn sign(&self, claims: &Claims) -> String {
        let header = json!({"alg": ALGORITHM, "kid": self.id, "typ": "JWT"});
        let parts = [header, json!(claims)].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = parts.join(".");
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(self.pair.sign(signed.as_bytes())))
    }

    /// The header has no say in how it is checked.
    fn verify(&self, token: &str) -> Option<Claims> {
        let (signed, signature) = token.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&ED25519, self.pair.public_key());
        key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()
    }
}

impl Handle {
    /// What the bearer of an ACL token's secret, or of a task's token, may do in `state`.
    pub fn access(&self, state: &State, secret: Option<&str>) -> Result<Access, TokenError> {
        let now = clock::now().wall;
        let Some(claims) = secret.and_then(|token| self.signer.verify(token)) else {
            return state.access(secret.map(SecretHash::of), now);
        };
        let alloc = state.allocation(claims.nomad_allocation_id);
        let alloc =
            alloc.filter(|it| it.holds_resources() && it.client_status() != ClientStatus::Lost);
        let workload = alloc.and_then(|alloc| state.workload(alloc, &claims.nomad_task));
        let access = Access {
            accessor: None,
            expires_at: claims.exp.map(|at| Timestamp(at.saturating_mul(NANOSECONDS))),
            permissions: state.permissions_of(workload.ok_or(TokenError::NotFound)?),
        };
        if access.has_expired(now) { Err(TokenError::Expired) } else { Ok(access) }
    }

    /// The key that checks tasks' tokens, as a JSON Web Key Set.
    pub fn public_keys(&self) -> Value {
        let Signer { pair, id } = &*self.signer;
        let x = URL_SAFE_NO_PAD.encode(pair.public_key());
        json!({"keys": [
            {"use": "sig", "kty": "OKP", "kid": id, "crv": "Ed25519", "alg": ALGORITHM, "x": x},
        ]})
    }

    /// `None` if the task has no identity of that name.
    pub(crate) fn issue(
        &self,
        state: &State,
        alloc: &Allocation,
        workload: &Workload,
        name: &str,
        now: Timestamp,
    ) -> Option<SignedToken> {
        let Workload { job, group, task } = workload;
        let spec = &state.version(alloc.job_index)?.spec;
        let (written, implicit) = (&spec.group(group)?.task(task)?.identities, Identity::default());
        let identity = written.iter().chain([&implicit]).find(|it| it.name == name)?;
        let (issued_at, renew_in) = schedule(alloc.stamps.created_at, identity.ttl, now);
        let iat = issued_at.second();
        let sub = format!("{}:{}:{}:{group}:{task}:{name}", spec.region, job.namespace, job.id);
        let claims = Claims {
            aud: match &identity.audience[..] {
                [] => Value::Null,
                [only] => json!(only),
                several => json!(several),
            },
            exp: identity.ttl.map(|ttl| (issued_at + ttl).second()),
            iat,
            jti: Uuid::new_v5(
                &Uuid::from_u128(alloc.id.as_u128()),
                format!("{sub}:{iat}").as_bytes(),
            ),
            nbf: iat,
            nomad_allocation_id: alloc.id,
            nomad_job_id: job.id.clone(),
            nomad_namespace: job.namespace.clone(),
            nomad_task: task.clone(),
            sub,
        };
        Some(SignedToken { text: self.signer.sign(&claims).into(), renew_in })
    }
}

/// When the current token counts as issued, and how soon the next will. There is a new one every
/// half of the TTL, from when the allocation was made.
fn schedule(
    first: Timestamp,
    ttl: Option<Duration>,
    now: Timestamp,
) -> (Timestamp, Option<Duration>) {
    let Some(period) = ttl.map(|ttl| ttl / 2) else { return (first, None) };
    let age = now.since(first);
    let spent = age.as_nanos().checked_rem(period.as_nanos()).and_then(|it| it.try_into().ok());
    let spent = Duration::from_nanos(spent.unwrap_or(0));
    (first + (age - spent), Some(period - spent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_stays_the_same_for_half_of_its_ttl() {
        let seconds = Duration::from_secs;
        let at = |second| Timestamp(7) + seconds(second);
        let hourly = |second| schedule(at(0), Some(seconds(3600)), at(second));
        assert_eq!(hourly(0), (at(0), Some(seconds(1800))));
        assert_eq!(hourly(1799), (at(0), Some(seconds(1))));
        assert_eq!(hourly(3700), (at(3600), Some(seconds(1700))));
        assert_eq!(schedule(at(0), None, at(9000)), (at(0), None));
        // The clock was set back.
        assert_eq!(schedule(at(9), Some(seconds(2)), at(0)), (at(9), Some(seconds(1))));
    }

    #[test]
    fn a_token_is_taken_only_whole_and_under_its_own_key() {
        let claims = json!({
            "iat": 1, "jti": Uuid::nil(), "nbf": 1, "nomad_allocation_id": Uuid::nil(),
            "nomad_job_id": "j", "nomad_namespace": "n", "nomad_task": "t", "sub": "s",
        });
        let [signer, other] = [1, 2].map(|byte| Signer::new(&[byte; 32]));
        let token = signer.sign(&serde_json::from_value(claims.clone()).unwrap());
        assert_eq!(signer.verify(&token).map(|it| json!(it)), Some(claims));
        assert!(other.verify(&token).is_none());
        for at in (0..token.len()).step_by(16) {
            assert!(signer.verify(&token[..at]).is_none());
            assert!(signer.verify(&format!("{}A{}", &token[..at], &token[at..])).is_none());
        }
    }
}
