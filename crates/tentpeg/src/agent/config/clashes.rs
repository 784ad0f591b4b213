//! Mistakes that no one key shows, and that any later file or flag might have mended.

use jobspec::Diagnostic;
use server::AclConfig;

use super::reading::unquoted;
use super::settings::{ServiceSettings, Settings};
use crate::agent::args::Recover;

pub(super) fn find(settings: &Settings) -> Vec<Diagnostic> {
    let (server, client) = (settings.server.enabled, settings.client.enabled);
    if !server && !client {
        return vec![Diagnostic::new(
            "the agent has nothing to do: pass -server, -client or -dev, or a -config that enables \
             the server or the client",
        )];
    }
    let mut found = Vec::new();
    if !settings.dev && settings.data_dir.is_none() {
        let lack = "the agent needs a directory for its state: set data_dir, or pass -data-dir";
        found.push(Diagnostic::new(lack));
    }
    found.extend(settings.refusals());
    if client {
        let own = &settings.client;
        found.extend(own.storage.check(&own.node, settings.data_dir.as_deref()));
        found.extend(of_node(settings));
    }
    found.extend(exposure(settings, "http", &settings.http, settings.tls.http));
    found.extend(exposure(settings, "rpc", &settings.rpc, settings.tls.rpc).filter(|_| server));
    found.extend(of_token_lives(settings));
    found
}

fn of_node(settings: &Settings) -> Vec<Diagnostic> {
    let (client, mut found) = (&settings.client, Vec::new());
    let mut blame = |keys: &[&str], message: &str| found.push(settings.keys.blame(keys, message));
    let (lowest, highest) = client.node.dynamic_ports.clone().into_inner();
    if lowest > highest {
        let (min, max) = ("client.min_dynamic_port", "client.max_dynamic_port");
        blame(&[min, max], &format!("{min} ({lowest}) is above {max} ({highest})"));
    }
    let (dns, bridge) = (&client.node.networks.dns, client.node.networks.bridge.subnet);
    let own = dns.sockets(Some(bridge));
    if dns.enabled && dns.recursors.iter().any(|recursor| own.contains(recursor)) {
        let why = "client.dns.recursors names the listener itself, which would ask itself for ever";
        blame(&["client.dns.recursors"], why);
    }
    if dns.namespaces.is_empty() {
        blame(&["client.dns.namespaces"], "client.dns.namespaces must name a namespace");
    }
    let needs_none = settings.server.enabled || settings.recover != Recover::Reconnect;
    if !needs_none && client.servers.is_empty() {
        blame(&["client.enabled"], "the node has no server: set client.servers, or pass -servers");
    }
    found
}

fn exposure(
    settings: &Settings,
    key: &str,
    service: &ServiceSettings,
    has_tls: bool,
) -> Option<Diagnostic> {
    let addresses = service.addresses_or(settings.bind_addr);
    let address = addresses.iter().find(|address| !address.to_canonical().is_loopback())?;
    let tls = (!has_tls).then(|| format!("tls.{key}"));
    let acl = (!settings.acl.enabled).then(|| "acl.enabled".to_owned());
    let lacking = Vec::from_iter(tls.into_iter().chain(acl)).join(" and ");
    if settings.allow_insecure || lacking.is_empty() {
        return None;
    }
    let message = format!(
        "refusing to listen for {} on {address}: without {lacking}, a stranger on that network \
         could run code as root on every node",
        key.to_uppercase()
    );
    let own = service.addresses.as_ref().map(|_| format!("addresses.{key}"));
    Some(settings.keys.blame(&[own.as_deref().unwrap_or("bind_addr")], message).with_help(
        "Turn on TLS and ACLs, bind to 127.0.0.1 or, on a network that you trust, set \
         allow_insecure = true in a configuration file.",
    ))
}

fn of_token_lives(settings: &Settings) -> Option<Diagnostic> {
    let AclConfig { min_token_ttl: least, max_token_ttl: most, .. } = &settings.server.core.acl;
    let (min, max) = ("acl.token_min_expiration_ttl", "acl.token_max_expiration_ttl");
    let message = format!("{min}, {least:?}, is above {max}, {most:?}");
    (least > most).then(|| unquoted(settings.keys.blame(&[min, max], message)))
}
