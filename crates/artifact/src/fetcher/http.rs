//! Downloads over HTTP and HTTPS.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use linux::Context;
use model::{Checksum, Download};
use reqwest::blocking::Response;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{StatusCode, Url, redirect};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::checksum::Verifier;
use super::{Error, tell};
use crate::order::{Order, Report};

pub(super) const DOWNLOAD: &str = "download";

const MAX_REDIRECTS: usize = 10;
const MAX_LIST_BYTES: u64 = 8 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Client<'a> {
    order: &'a Order,
    http: reqwest::blocking::Client,
    source: Url,
    headers: HeaderMap,
}

impl<'a> Client<'a> {
    pub fn new(
        order: &'a Order,
        url: &str,
        authorities: Vec<CertificateDer<'static>>,
    ) -> Result<Self, Error> {
        let header = |(name, value): (&String, &String)| {
            HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok())
        };
        let headers = order.artifact.headers.iter().map(header).collect::<Option<_>>();
        let headers = headers.ok_or_else(|| Error::Http("a header is invalid".into()))?;
        let builder = reqwest::blocking::Client::builder()
            .user_agent("tentpeg")
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // The agent keeps the time.
            .timeout(None);
        #[expect(deprecated, reason = "ring only lacks a post-quantum key exchange")]
        let provider = crypto::ring::default_provider();
        let builder = if order.artifact.insecure {
            // It fails only if there is one already.
            let _ = provider.install_default();
            builder.tls_danger_accept_invalid_certs(true)
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities);
            let tls = ClientConfig::builder_with_provider(Arc::new(provider));
            let tls = tls.with_safe_default_protocol_versions().map_err(|it| root_cause(&it))?;
            builder
                .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        };
        Ok(Self { order, http: builder.build().map_err(failed)?, source: parse(url)?, headers })
    }

    /// Returns the file, verified and rewound.
    pub fn download(&self, download: &Download) -> Result<File, Error> {
        let mut verifier = match &download.checksum {
            None => None,
            Some(Checksum::Given(algorithm, sum)) => Some(Verifier::new(*algorithm, sum)),
            Some(Checksum::Listed(url)) => {
                Some(self.look_up(url, &download.served_as).map_err(|it| Error::List(it.into()))?)
            }
        };
        let mut response = self.get(self.source.clone(), verifier.is_some())?;
        let announced = response.content_length();
        self.check_size(announced.unwrap_or(0))?;
        let mut file = File::create_new(DOWNLOAD).context("create", DOWNLOAD)?;
        let (mut buffer, mut size, mut told) = (vec![0; 128 << 10], 0, Instant::now());
        loop {
            let count = response.read(&mut buffer).map_err(|error| root_cause(&error))?;
            if count == 0 {
                break;
            }
            size += count as u64;
            self.check_size(size)?;
            verifier.iter_mut().for_each(|verifier| verifier.update(&buffer[..count]));
            file.write_all(&buffer[..count]).context("write", DOWNLOAD)?;
            if told.elapsed() >= PROGRESS_INTERVAL {
                let of = announced.map(|all| format!(" of {}", all >> 20)).unwrap_or_default();
                tell(&Report::Progress(format!("{}{of} MiB", size >> 20)));
                told = Instant::now();
            }
        }
        verifier.map_or(Ok(()), Verifier::finish)?;
        file.rewind().context("read", DOWNLOAD)?;
        Ok(file)
    }

    fn check_size(&self, bytes: u64) -> Result<(), Error> {
        match self.order.config.max_download_bytes {
            most @ 1.. if bytes > most => {
                Err(Error::Http(format!("it is over this node's http_max_size, {most} bytes")))
            }
            _ => Ok(()),
        }
    }

    fn look_up(&self, url: &str, name: &str) -> Result<Verifier, Error> {
        let (response, mut list) = (self.get(parse(url)?, false)?, Vec::new());
        response.take(MAX_LIST_BYTES).read_to_end(&mut list).map_err(|error| root_cause(&error))?;
        let verifier = Verifier::from_list(&String::from_utf8_lossy(&list), name);
        verifier.ok_or_else(|| Error::Unlisted { name: name.to_owned() })
    }

    /// The job's headers and the source's login go to the source's own scheme, host and port alone.
    fn get(&self, mut url: Url, is_verified: bool) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let is_source = url.origin() == self.source.origin();
            if is_source && url.username().is_empty() && url.password().is_none() {
                // Only a URL with no host refuses these.
                let _ = url.set_username(self.source.username());
                let _ = url.set_password(self.source.password());
            }
            let headers = if is_source { self.headers.clone() } else { HeaderMap::new() };
            let response = self.http.get(url.clone()).headers(headers).send().map_err(failed)?;
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            let next = match (response.status(), location.and_then(|it| url.join(it).ok())) {
                (StatusCode::OK, _) => return Ok(response),
                (status, Some(next)) if status.is_redirection() => next,
                (status, _) => return Err(Error::Http(format!("the server answered {status}"))),
            };
            let is_downgrade = url.scheme() == "https" && next.scheme() != "https";
            if is_downgrade && !is_verified && !self.order.artifact.insecure {
                return Err(Error::Http(
                    "it redirects from https to http, and has no checksum".into(),
                ));
            }
            url = next;
        }
        Err(Error::Http(format!("it redirects more than {MAX_REDIRECTS} times")))
    }
}

fn parse(url: &str) -> Result<Url, Error> {
    Url::parse(url).map_err(|cause| Error::Http(format!("it is not a URL: {cause}")))
}

fn failed(error: reqwest::Error) -> Error {
    root_cause(&error.without_url())
}

/// The outer layers say only that a request failed, and may quote its URL.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> Error {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    Error::Http(root.unwrap_or(error).to_string())
}
