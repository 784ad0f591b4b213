//! Finds plugins, and makes one call to one.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use serde_json::Value;

use crate::chain::Plugin;
use crate::program::{self, complaint, quote};
use crate::request::INTERFACE;
use crate::turn::Turn;
use crate::{Chain, Error, Request, Result};

/// Upstream's, Debian's and Fedora's.
const USUAL_PLACES: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

#[derive(Debug, Clone)]
pub struct Plugins {
    directories: Vec<PathBuf>,
    pub(crate) timeout: Duration,
}

/// What the calls for one namespace share.
pub(crate) struct Call<'a> {
    pub request: &'a Request,
    /// `None` once it is gone.
    pub namespace: Option<&'a Path>,
    pub previous: Option<&'a Value>,
    pub turn: &'a Turn,
}

impl Plugins {
    /// Looks in `configured`, or if that is empty in `CNI_PATH` and then the usual places.
    pub fn new(configured: &[PathBuf], timeout: Duration) -> Self {
        let mut directories = configured.to_vec();
        if directories.is_empty() {
            let inherited = std::env::var_os("CNI_PATH").unwrap_or_default();
            directories.extend(std::env::split_paths(&inherited).filter(|it| it.is_absolute()));
            directories.extend(USUAL_PLACES.map(PathBuf::from));
        }
        Self { directories, timeout }
    }

    pub fn directories(&self) -> &[PathBuf] {
        &self.directories
    }

    /// Fails unless all that `chain` runs is installed. It runs nothing.
    pub fn require(&self, chain: &Chain) -> Result<()> {
        let names = chain.plugins.iter().flat_map(|it| [Some(it.program()), it.ipam()]);
        names.flatten().try_for_each(|name| self.find(name).map(drop))
    }

    /// Returns its result. One that prints nothing has changed nothing of the previous one.
    pub(crate) fn add(&self, plugin: &Plugin, call: &Call) -> Result<Option<Value>> {
        let printed = self.run("ADD", plugin, call)?;
        match serde_json::from_slice(&printed) {
            Ok(result @ Value::Object(_)) => Ok(Some(result)),
            _ if printed.trim_ascii().is_empty() => Ok(call.previous.cloned()),
            _ => Err(refusal("ADD", plugin, call, "its result is not a JSON object".into())),
        }
    }

    pub(crate) fn delete(&self, plugin: &Plugin, call: &Call) -> Result<()> {
        self.run("DEL", plugin, call).map(drop)
    }

    fn run(&self, verb: &'static str, plugin: &Plugin, call: &Call) -> Result<Vec<u8>> {
        let Request { container_id, chain, arguments, ports, .. } = call.request;
        let input = chain.input(plugin, ports, call.previous).to_string();
        let mut command = Command::new(self.find(plugin.program())?);
        command
            .env("CNI_COMMAND", verb)
            .env("CNI_CONTAINERID", container_id)
            .env("CNI_NETNS", call.namespace.unwrap_or(Path::new("")))
            .env("CNI_IFNAME", INTERFACE)
            .env("CNI_ARGS", arguments.text())
            .env("CNI_PATH", self.search_path())
            .stdin(call.turn.input(input.as_bytes())?);
        let output = program::run(&mut command, self.timeout)?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(refusal(verb, plugin, call, reason(&output))),
        }
    }

    fn find(&self, name: &str) -> Result<PathBuf> {
        program::find(name, &self.directories)
            .ok_or_else(|| Error::NoPlugin { name: name.to_owned(), searched: self.search_path() })
    }

    fn search_path(&self) -> String {
        Vec::from_iter(self.directories.iter().map(|path| path.to_string_lossy())).join(":")
    }
}

fn refusal(command: &'static str, plugin: &Plugin, call: &Call, why: String) -> Error {
    let (plugin, network) = (plugin.program().to_owned(), call.request.chain.name.clone());
    Error::Refused { plugin, network, command, why }
}

fn reason(output: &Output) -> String {
    let error: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match ["msg", "details"].map(|key| error[key].as_str().filter(|text| !text.is_empty())) {
        [Some(message), Some(details)] => quote(&format!("{message}: {details}")),
        [Some(message), None] => quote(message),
        [None, _] => complaint(output),
    }
}
