//! A client of the distribution protocol, for pulling.

mod blob;
mod challenge;
mod proxy;
mod retries;
mod settings;
mod tls;
mod transport;

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use self::blob::Blob;
use self::challenge::{Applicant, Challenge, Reply};
pub use self::proxy::Proxies;
pub(crate) use self::retries::Retries;
pub use self::settings::{Mirror, Registries, RegistrySettings};
use self::tls::Trust;
use self::transport::{Answer, Call, Transport, host_name, is_loopback, too_large};
use crate::credentials::Login;
use crate::error::{PullError, Remark, Result, quoted, verify};
use crate::index::{self, suitable, wrong_platform};
use crate::manifest::{Descriptor, Document, MANIFEST_TYPES, Manifest};
use crate::patience::Patience;
use crate::platform::Machine;
use crate::reference::DOCKER_HUB;
use crate::{Digest, Reference, lock};

const DOCKER_HUB_API: &str = "registry-1.docker.io";
const MAX_MANIFEST_BYTES: usize = 4 << 20;
const MAX_CONFIG_BYTES: usize = 8 << 20;
const MAX_COMPLAINT_BYTES: usize = 64 << 10;

/// Whose pull it is.
pub(crate) struct Visitor {
    /// The job's, which comes before the node's.
    pub login: Option<Login>,
    /// A login that cannot be had, or is refused, is done without.
    pub may_be_anonymous: bool,
}

/// A request, less where it goes and who makes it.
struct Query {
    method: Method,
    /// From the repository's own.
    path: String,
    /// What is missing if the answer is 404.
    what: String,
    headers: HeaderMap,
}

/// One repository at a registry or a mirror, for the length of one pull.
pub(crate) struct Repository<'a> {
    registries: &'a Registries,
    host: String,
    name: String,
    transport: Transport<'a>,
    visitor: Visitor,
    /// None at a mirror, which would use up the time that the registry behind it needs.
    blob_retries: Retries,
    /// Looked for only when the registry asks.
    login: OnceLock<Result<Option<Login>>>,
    /// The repository's URL by each scheme that is allowed, until one has answered.
    bases: Mutex<Vec<Url>>,
    authorization: Mutex<Option<HeaderValue>>,
}

impl<'a> Repository<'a> {
    pub fn open(
        registries: &'a Registries,
        reference: &Reference,
        mirror: Option<&Mirror>,
        visitor: Visitor,
    ) -> Result<Self> {
        let host = mirror.map_or(reference.registry(), |mirror| &mirror.host);
        let name = match mirror.and_then(|mirror| mirror.prefix.as_ref()) {
            Some(prefix) => format!("{prefix}/{}", reference.repository()),
            None => reference.repository().to_owned(),
        };
        let api = if host == DOCKER_HUB { DOCKER_HUB_API } else { host };
        let base = |scheme| {
            let url = Url::parse(&format!("{scheme}://{api}/v2/{name}/"));
            url.map_err(|error| PullError::unusable(format!("the address {host}"), error))
        };
        let (secure, plain) = (base("https")?, base("http")?);
        let trust = Trust::of(registries, host, is_loopback(&secure))?;
        let bases = match (mirror.is_some_and(|mirror| mirror.is_plain), trust.is_insecure) {
            (true, _) => vec![plain],
            (false, true) => vec![secure, plain],
            (false, false) => vec![secure],
        };
        Ok(Self {
            registries,
            host: host.to_owned(),
            name,
            transport: Transport::new(registries, trust),
            visitor,
            blob_retries: mirror.map_or_else(Retries::default, |_| Retries::NONE),
            login: OnceLock::new(),
            bases: Mutex::new(bases),
            authorization: Mutex::default(),
        })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The digest that `reference` has now, if the registry says. Docker Hub limits how often it
    /// gives a manifest, but not this.
    pub fn peek(&self, reference: &Reference, patience: &Patience) -> Result<Option<Digest>> {
        match self.ask(self.manifest_query(Method::HEAD, reference.version()), patience) {
            Ok(answer) => Ok(claimed_digest(&answer)),
            Err(error) if error.is_interruption() => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// The digest that `reference` has, and the manifest that it leads to on this machine.
    pub fn resolve(
        &self,
        reference: &Reference,
        machine: &Machine,
        mut retries: Retries,
        patience: &Patience,
    ) -> Result<(Digest, Manifest)> {
        let mut fetch = |version: &str| loop {
            match self.document(version, patience) {
                Err(error) => retries.after(error, patience)?,
                document => return document,
            }
        };
        let (digest, mut document) = fetch(reference.version())?;
        // What is yet to be tried, the best last, each with the number of indexes above it.
        let (mut ahead, mut depth) = (Vec::new(), 0);
        let unusable = |cause: String| PullError::unusable("its index", cause);
        for _ in 0..index::MAX_DOCUMENTS {
            let entries = match document {
                Document::Manifest(manifest) => return Ok((digest, manifest)),
                Document::Index(_) if depth == index::MAX_NESTING => {
                    return Err(unusable(format!("it nests over {depth} deep")));
                }
                Document::Index(entries) => entries,
            };
            ahead.extend(suitable(&entries, machine).into_iter().rev().map(|it| (it, depth + 1)));
            let (next, its_depth) = ahead.pop().ok_or_else(|| wrong_platform(&entries, machine))?;
            (document, depth) = (fetch(next.as_str())?.1, its_depth);
        }
        Err(unusable(format!("it leads to no image within {} documents", index::MAX_DOCUMENTS)))
    }

    pub fn config(&self, descriptor: &Descriptor, patience: &Patience) -> Result<Vec<u8>> {
        if descriptor.size > MAX_CONFIG_BYTES as u64 {
            return Err(too_large("its configuration", MAX_CONFIG_BYTES));
        }
        let (mut blob, mut json) = (self.blob(descriptor, patience), Vec::new());
        while let Some(chunk) = blob.next_chunk()? {
            json.extend_from_slice(&chunk);
        }
        blob.finish("its configuration").map(|()| json)
    }

    pub fn blob<'b>(&'b self, descriptor: &'b Descriptor, patience: &'b Patience) -> Blob<'b> {
        Blob::new(self, descriptor, patience)
    }

    /// `version` is a tag or a digest.
    fn document(&self, version: &str, patience: &Patience) -> Result<(Digest, Document)> {
        let mut answer = self.ask(self.manifest_query(Method::GET, version), patience)?;
        let json = answer.read_all("its manifest", MAX_MANIFEST_BYTES, patience)?;
        // Schema 1 is not hashed as it is sent, so it must be refused before the digest is.
        let document = Document::parse(&json)?;
        let digest = version.parse().ok().or_else(|| claimed_digest(&answer));
        let digest = digest.unwrap_or_else(|| Digest::of(&json));
        verify("its manifest", &digest, &json).map(|()| (digest, document))
    }

    fn manifest_query(&self, method: Method, version: &str) -> Query {
        let mark = if version.contains(':') { '@' } else { ':' };
        Query {
            method,
            path: format!("manifests/{version}"),
            what: format!("{}{mark}{version}", self.name),
            headers: HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES))]),
        }
    }

    /// Gives only an answer that is a success.
    fn ask(&self, query: Query, patience: &Patience) -> Result<Answer> {
        let (call, mut answer) = self.first_call(&query, patience)?;
        // This is also how a token that has expired is replaced.
        if answer.is_from(&call.url)
            && let Some(challenge) = Challenge::of(&answer)
        {
            answer = self.log_in(&challenge, &call, patience)?;
        }
        if !answer.is_from(&call.url) {
            answer = self.enter_as_guest(answer, &call, patience)?;
        }
        match answer.status {
            status if status.is_success() => Ok(answer),
            _ if is_refusal(&answer, &call) => Err(self.refusal(remark(answer, patience))),
            StatusCode::NOT_FOUND => {
                let (registry, what) = (self.host.clone(), query.what);
                Err(PullError::NotFound { registry, what, said: remark(answer, patience) })
            }
            _ => Err(complaint(answer, patience)),
        }
    }

    /// Tries each scheme that is allowed, and keeps to the first that answers.
    fn first_call(&self, query: &Query, patience: &Patience) -> Result<(Call, Answer)> {
        let mut headers = query.headers.clone();
        headers.extend(lock(&self.authorization).clone().map(|value| (AUTHORIZATION, value)));
        let (bases, mut failure) = (lock(&self.bases).clone(), None);
        for base in bases {
            let mut url = base.clone();
            url.set_path(&format!("{}{}", base.path(), query.path));
            let (method, headers) = (query.method.clone(), headers.clone());
            let call = Call { method, url, headers, body: Bytes::new() };
            let error = match self.transport.send(call.clone(), patience) {
                // A TLS server says this to plain HTTP, which explains nothing.
                Ok(answer) if answer.status == StatusCode::BAD_REQUEST && failure.is_some() => {
                    break;
                }
                Ok(answer) => {
                    *lock(&self.bases) = vec![base];
                    return Ok((call, answer));
                }
                Err(error @ (PullError::NotTls { .. } | PullError::Unreachable { .. })) => error,
                Err(error) => return Err(error),
            };
            if matches!(failure, None | Some(PullError::NotTls { .. })) {
                failure = Some(error);
            }
        }
        Err(failure.unwrap_or(PullError::Cancelled))
    }

    fn log_in(&self, challenge: &Challenge, call: &Call, patience: &Patience) -> Result<Answer> {
        let login = self.login(patience)?;
        let anonymous = (login.is_some() && self.visitor.may_be_anonymous).then_some(None);
        let mut first_remark = None;
        for login in [login.as_ref()].into_iter().chain(anonymous) {
            let applicant = Applicant { registry: &call.url, repository: &self.name, login };
            let said = match challenge.reply(&applicant, &self.transport, patience)? {
                Reply::Refused(said) => said,
                Reply::Authorization(value) => {
                    let answer = self.transport.send(call.authorized(value.clone()), patience)?;
                    if !is_refusal(&answer, call) {
                        *lock(&self.authorization) = Some(value);
                        return Ok(answer);
                    }
                    remark(answer, patience)
                }
            };
            first_remark.get_or_insert(said);
        }
        Err(self.refusal(first_remark.unwrap_or_default()))
    }

    /// A project's own domain may redirect to a public registry, which wants a token of everyone.
    /// The login is not offered for it, since it would go to whomever the challenge names.
    fn enter_as_guest(&self, answer: Answer, call: &Call, patience: &Patience) -> Result<Answer> {
        let Some(challenge) = Challenge::of(&answer) else { return Ok(answer) };
        let guest = Applicant { registry: &answer.url, repository: &self.name, login: None };
        match challenge.reply(&guest, &self.transport, patience)? {
            Reply::Refused(_) => Ok(answer),
            Reply::Authorization(value) => {
                self.transport.send(Call { url: answer.url, ..call.authorized(value) }, patience)
            }
        }
    }

    fn login(&self, patience: &Patience) -> Result<Option<Login>> {
        let find = || match &self.visitor.login {
            Some(login) => Ok(Some(login.clone())),
            None => self.registries.logins.find(&self.host, patience),
        };
        let login = self.login.get_or_init(|| match find() {
            Err(error @ PullError::Credentials { .. }) if self.visitor.may_be_anonymous => {
                tracing::warn!(%error, "pulling with no login");
                Ok(None)
            }
            found => found,
        });
        login.clone()
    }

    /// Many registries refuse a repository that does not exist, so as not to say which do.
    fn refusal(&self, said: Remark) -> PullError {
        let whose = if self.visitor.login.is_some() { "job's" } else { "node's" };
        let who = match self.login.get() {
            Some(Ok(Some(_))) => format!("the {whose} login"),
            _ => "a pull with no login".to_owned(),
        };
        let who = format!("{who}, or has no repository {}", self.name);
        PullError::Refused { registry: self.host.clone(), who, said }
    }
}

fn claimed_digest(answer: &Answer) -> Option<Digest> {
    answer.header("docker-content-digest")?.parse().ok()
}

/// A host that a redirect led to has not seen the login, and so cannot have refused it.
fn is_refusal(answer: &Answer, call: &Call) -> bool {
    answer.is_from(&call.url)
        && matches!(answer.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

fn complaint(answer: Answer, patience: &Patience) -> PullError {
    let wait = answer.header("retry-after").and_then(|it| it.parse().ok()).map(Duration::from_secs);
    let (host, status) = (host_name(&answer.url), answer.status);
    PullError::Status { host, status, said: remark(answer, patience), wait }
}

/// Only the protocol's own form of error is passed on, so a job cannot read other servers' pages.
fn remark(mut answer: Answer, patience: &Patience) -> Remark {
    let json = answer.read_all("an error", MAX_COMPLAINT_BYTES, patience).unwrap_or_default();
    let body: serde_json::Value = serde_json::from_slice(&json).unwrap_or_default();
    Remark(body["errors"][0]["message"].as_str().map(quoted))
}
