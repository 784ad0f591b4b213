//! Finds plugins, and makes one call to one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use linux::files::find_program;
use serde_json::{Value, json};

use crate::chain::Plugin;
use crate::error::UNKNOWN_CONTAINER;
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
        chain.programs().try_for_each(|name| self.find(name).map(drop))
    }

    /// Gives `chain` the highest of its choices of version that all its programs say they support.
    /// If there is none it keeps the one that it has.
    pub(crate) fn agree_on_version(&self, chain: &mut Chain, turn: &Turn) -> Result<()> {
        let mut choices = std::mem::take(&mut chain.choices);
        for name in BTreeSet::from_iter(chain.programs()) {
            let Some(highest) = choices.first() else { break };
            let supported = self.versions_of(name, highest, turn)?;
            choices.retain(|version| supported.contains(&json!(version)));
        }
        if let Some(&highest) = choices.first() {
            chain.version = Some(highest.to_owned());
        }
        Ok(())
    }

    /// Empty if the program does not say.
    fn versions_of(&self, name: &str, asked_in: &str, turn: &Turn) -> Result<Vec<Value>> {
        let input = json!({"cniVersion": asked_in}).to_string();
        let mut command = Command::new(self.find(name)?);
        command.env("CNI_COMMAND", "VERSION").stdin(turn.input(input.as_bytes())?);
        let answer = printed_json(&program::run(&mut command, self.timeout)?);
        Ok(answer["supportedVersions"].as_array().cloned().unwrap_or_default())
    }

    /// Returns its result. One that prints nothing has changed nothing of the previous one.
    pub(crate) fn add(&self, plugin: &Plugin, call: &Call) -> Result<Option<Value>> {
        let printed = self.run("ADD", plugin, call)?;
        match serde_json::from_slice(&printed) {
            Ok(result @ Value::Object(_)) => Ok(Some(result)),
            _ if printed.trim_ascii().is_empty() => Ok(call.previous.cloned()),
            _ => Err(refusal("ADD", plugin, call, None, "its result is not a JSON object".into())),
        }
    }

    pub(crate) fn delete(&self, plugin: &Plugin, call: &Call) -> Result<()> {
        match self.run("DEL", plugin, call) {
            Err(Error::Refused { code: Some(UNKNOWN_CONTAINER), .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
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
        if output.status.success() {
            return Ok(output.stdout);
        }
        let error = printed_json(&output);
        Err(refusal(verb, plugin, call, error["code"].as_u64(), reason(&error, &output)))
    }

    fn find(&self, name: &str) -> Result<PathBuf> {
        find_program(name, &self.directories)
            .ok_or_else(|| Error::NoPlugin { name: name.to_owned(), searched: self.search_path() })
    }

    fn search_path(&self) -> String {
        Vec::from_iter(self.directories.iter().map(|path| path.to_string_lossy())).join(":")
    }
}

fn refusal(
    command: &'static str,
    plugin: &Plugin,
    call: &Call,
    code: Option<u64>,
    why: String,
) -> Error {
    let (plugin, network) = (plugin.program().to_owned(), call.request.chain.name.clone());
    Error::Refused { plugin, network, command, code, why }
}

/// Null if it printed something else.
fn printed_json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

fn reason(error: &Value, output: &Output) -> String {
    match ["msg", "details"].map(|key| error[key].as_str().filter(|text| !text.is_empty())) {
        [Some(message), Some(details)] => quote(&format!("{message}: {details}")),
        [Some(message), None] => quote(message),
        [None, _] => complaint(output),
    }
}
