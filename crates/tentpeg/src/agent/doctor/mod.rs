//! `tentpeg doctor`: takes the looks at its host that an agent would, and says how to mend what is
//! wrong. It changes nothing, takes no lock, and dials only what the configuration names.

mod check;
mod cluster;
mod disks;
mod host;
mod listeners;
mod report;
mod tasks;

use std::path::{Path, PathBuf};

use jobspec::Diagnostics;

use self::check::{Check, Finding, Verdict};
use super::{Args, Config, DevOptions};
use crate::cli::Outcome;
use crate::cli::format::shell_word;

/// Where the package keeps them.
const USUAL_CONFIG: &str = "/etc/tentpeg.d";
const USUAL_DATA_DIR: &str = "/var/lib/tentpeg";

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if an agent would work here, with or without warnings, and 2 if a \
    check fails.\n\nExample:\n  sudo tentpeg doctor -config /etc/tentpeg.d"
)]
pub struct DoctorArgs {
    /// The agent's configuration file or directory; may be repeated [default: /etc/tentpeg.d]
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl DoctorArgs {
    pub fn run(self) -> Outcome {
        let (verdicts, config) = check::within_deadline(move || configure(self.config))
            .unwrap_or_else(|| (vec![check::overdue("the configuration's disk")], None));
        let mut findings = Finding::all("config", verdicts);
        let mut checks = host::checks();
        if let Some(config) = &config {
            checks.extend(checks_of(config));
        }
        findings.extend(check::run(checks));
        report::print(&findings, self.json)
    }
}

fn checks_of(config: &Config) -> impl Iterator<Item = Check> {
    let of_node = config.node.iter().flat_map(|node| tasks::checks(config, node));
    of_node
        .chain(disks::checks(config))
        .chain(listeners::checks(config))
        .chain(cluster::checks(config))
}

fn configure(mut paths: Vec<PathBuf>) -> (Vec<Verdict>, Option<Config>) {
    if paths.is_empty() && Path::new(USUAL_CONFIG).exists() {
        paths.push(USUAL_CONFIG.into());
    }
    let words = Vec::from_iter(paths.iter().map(|it| shell_word(it.to_string_lossy()))).join(" ");
    let (args, summary) = match paths.is_empty() {
        true => (usual_agent(), format!("none; assuming a server and a node in {USUAL_DATA_DIR}")),
        false => (Args::reading(paths), format!("{words} is valid")),
    };
    match Config::load(args) {
        Ok(config) => {
            let ignored = |line| Verdict::warning(line, "Remove it from the configuration.");
            let verdicts =
                [Verdict::ok(summary)].into_iter().chain(config.ignored.iter().map(ignored));
            (verdicts.collect(), Some(config))
        }
        Err(error) => {
            let fix =
                format!("Mend it, and check with `{}tentpeg config validate {words}`.", sudo());
            let mistakes = match error.downcast_ref::<Diagnostics>() {
                Some(all) => all.iter().map(|mistake| Verdict::failure(mistake, &fix)).collect(),
                None => vec![Verdict::failure(format!("{error:#}"), &fix)],
            };
            let rest = Verdict::skipped("what depends on the configuration is not checked");
            (mistakes.into_iter().chain([rest]).collect(), None)
        }
    }
}

fn usual_agent() -> Args {
    let options = DevOptions { data_dir: Some(USUAL_DATA_DIR.into()), ..DevOptions::default() };
    Args { options, server: true, client: true, ..Args::default() }
}

/// What to put before a command that needs root.
fn sudo() -> &'static str {
    if linux::is_root() { "" } else { "sudo " }
}
