//! The servers and the etcd that an agent would dial, and the key that its server would need.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use server::{EtcdConfig, EtcdError, KeyError};
use transport::Tls;

use super::check::{Check, Verdict};
use super::host::set_the_clock;
use super::listeners::certificates_need_root;
use crate::agent::Config;
use crate::agent::config::ControlPlane;
use crate::cli::format::span;

/// A server tells its time to the second, and its answer takes a while to come.
const TOLERATED_SKEW_SECONDS: i64 = 2;

pub(super) fn checks(config: &Config) -> Vec<Check> {
    match &config.control_plane {
        ControlPlane::Remote { servers } => {
            let check = |address: &String| {
                let (config, dialled) = (config.clone(), address.clone());
                Check::new("servers", move || server(&config, &dialled)).dialling(address)
            };
            servers.iter().map(check).collect()
        }
        ControlPlane::Local { core, .. } => {
            let directory = config.data_dir.clone().unwrap_or_default().join("server");
            let own = server::Config {
                directory,
                key_file: config.key_file.clone(),
                core: (**core).clone(),
            };
            let is_shared = config.etcd.is_some();
            let key =
                Check::new("key", move || key(&own, is_shared)).of("the disk of server.key_file");
            [key].into_iter().chain(config.etcd.iter().flat_map(etcd_checks)).collect()
        }
    }
}

fn server(config: &Config, address: &str) -> Vec<Verdict> {
    let Ok(tls) = Tls::load(&config.tls) else {
        let need = if certificates_need_root(config) { "root" } else { "usable certificates" };
        return vec![Verdict::skipped(format!("dialling {address} needs {need}"))];
    };
    let asked_at = Timestamp::now();
    block_on(async {
        let date = match rpc::probe(address, &tls).await {
            Ok(date) => date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()),
            Err(why) => {
                let fix = fix_for(
                    &why.to_string(),
                    "client.servers",
                    "tls.ca_file",
                    "tls.rpc is the same",
                );
                return vec![Verdict::failure(format!("cannot reach {address}: {why}"), fix)];
            }
        };
        let skew = date.and_then(|theirs| skew(address, asked_at, theirs, Timestamp::now()));
        Verdict::ok_unless(
            skew,
            format!(
                "{address} answers{}",
                if date.is_some() { ", and its clock agrees" } else { "" }
            ),
        )
    })
}

fn skew(
    address: &str,
    asked: Timestamp,
    theirs: Timestamp,
    answered: Timestamp,
) -> Option<Verdict> {
    let [asked, theirs, answered] = [asked, theirs, answered].map(Timestamp::as_second);
    let lead = (theirs - answered).max(0) + (theirs - asked).min(0);
    let (time, way) = (span(lead.unsigned_abs()), if lead > 0 { "ahead of" } else { "behind" });
    (lead.abs() > TOLERATED_SKEW_SECONDS).then(|| {
        let message = format!("{address} answers, but its clock is {time} {way} this host's");
        Verdict::warning(message, format!("On both hosts: {}", set_the_clock()))
    })
}

/// Each endpoint is asked alone, since a client would hide one that fails behind the next.
fn etcd_checks(config: &EtcdConfig) -> impl Iterator<Item = Check> {
    config.endpoints.iter().map(|endpoint| {
        let alone = EtcdConfig { endpoints: vec![endpoint.clone()], ..config.clone() };
        Check::new("etcd", move || block_on(async { vec![etcd(&alone).await] })).dialling(endpoint)
    })
}

async fn etcd(config: &EtcdConfig) -> Verdict {
    let endpoint = config.endpoints.concat();
    let Err(error) = server::probe_etcd(config).await else {
        return Verdict::ok(format!("{endpoint} lets this server read {:?}", config.prefix));
    };
    let fix = match &error {
        EtcdError::Config { .. } if !linux::is_root() => return Verdict::skipped(error),
        EtcdError::Config { .. } => "Correct that in the store block.".to_owned(),
        EtcdError::Denied(_) => {
            "Set the store's username and password, and give that user's role the prefix with \
             `etcdctl role grant-permission ROLE --prefix readwrite PREFIX`."
                .to_owned()
        }
        other => {
            let same = "it has a quorum, that the scheme (http or https) is the same";
            fix_for(&other.to_string(), "the store's endpoints", "the store's ca_file", same)
        }
    };
    Verdict::failure(error, fix)
}

/// The libraries on the way keep only the text of the first error.
fn fix_for(cause: &str, addresses: &str, authority: &str, same: &str) -> String {
    let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    if says(&["refused", "unreachable", "No route"]) {
        format!(
            "Start it, have it listen on that address, and open its port; or correct {addresses}."
        )
    } else if says(&["lookup"]) {
        format!("Give that name an address in DNS or /etc/hosts, or correct {addresses}.")
    } else if says(&["peer certificate"]) {
        format!(
            "Set {authority} to the authority that signed its certificate, which must be current and have the name that is asked for."
        )
    } else if says(&["fatal alert"]) {
        "It refuses this host's certificate: get a current one from an authority that it trusts."
            .into()
    } else {
        format!("Check that {same} at both ends, and the port in {addresses}.")
    }
}

fn key(config: &server::Config, is_shared: bool) -> Vec<Verdict> {
    Vec::from_iter(config.check_key(is_shared).err().map(|error| match error {
        KeyError::Io { .. } if !linux::is_root() => {
            Verdict::skipped("only root can read the server's key")
        }
        error => {
            let text = error.to_string();
            let (message, fix) = text
                .split_once('\n')
                .unwrap_or((&text, "Set server.key_file to the cluster's key."));
            Verdict::failure(message, fix)
        }
    }))
}

fn block_on(look: impl Future<Output = Vec<Verdict>>) -> Vec<Verdict> {
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(look),
        Err(error) => vec![Verdict::skipped(format!("cannot dial: {error}"))],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_no_skew() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let judge = |theirs| skew("a", at(100), at(theirs), at(107)).map(|it| it.message);
        assert!((98..=109).all(|theirs| judge(theirs).is_none()));
        assert!(judge(40).unwrap().contains("is 1m behind"));
        assert!(judge(110).unwrap().contains("is 3s ahead"));
    }
}
