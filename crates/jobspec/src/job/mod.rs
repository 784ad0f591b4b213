//! Reads a job file, in HCL2 or JSON.

mod decode;
mod dynamic;
mod finish;
mod json;
mod locals;
mod schema;
mod shape;
mod variables;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::finish::SHORTHANDS;
use crate::hcl2::{Evaluator, parse};
use crate::source::File;
use crate::{Diagnostics, Location, Source};

/// The syntax of a job file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// JSON if the file starts with a brace, and HCL otherwise.
    #[default]
    Auto,
    Hcl,
    Json,
}

/// What a job file is read with. Later sources of a variable's value win: the environment, then
/// each file, then each pair.
#[derive(Clone, Debug)]
pub struct Options {
    /// The name and value of each `-var`.
    pub vars: Vec<(String, String)>,
    /// Each `-var-file`, in HCL or JSON.
    pub var_files: Vec<Source>,
    /// Environment variables, of which those named `NOMAD_VAR_*` are read.
    pub env: Vec<(String, String)>,
    /// Where relative paths start; for Nomad's CLI that is the working directory.
    /// With `None`, functions that touch files are refused.
    pub base_dir: Option<PathBuf>,
    /// Whether a value for an undeclared variable is an error, as it is by default.
    pub strict: bool,
    pub format: Format,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            vars: Vec::new(),
            var_files: Vec::new(),
            env: Vec::new(),
            base_dir: None,
            strict: true,
            format: Format::Auto,
        }
    }
}

/// A job as its file gives it: not yet validated, and without the server's defaults.
#[derive(Clone, Debug)]
pub struct Parsed {
    pub job: api::Job,
    /// The syntax that the file turned out to have; never [`Format::Auto`].
    pub format: Format,
    locations: BTreeMap<String, Location>,
}

impl Parsed {
    /// Where a field such as `group "web" > task "app" > resources > cpu` was written, or else the
    /// nearest block around it. In JSON, only the job, its groups and their tasks are known.
    pub fn locate(&self, mut path: &str) -> Option<&Location> {
        loop {
            if let Some(location) = self.locations.get(path) {
                return Some(location);
            }
            if path.is_empty() {
                return None;
            }
            path = path.rsplit_once(" > ").map_or("", |(outer, _)| outer);
        }
    }
}

/// Reads one job.
pub fn parse_job(source: Source, options: &Options) -> Result<Parsed, Diagnostics> {
    let file = source.decode()?;
    match options.format {
        Format::Json => json::read(&file),
        Format::Auto if file.looks_like_json() => json::read(&file),
        Format::Auto | Format::Hcl => read_hcl(&file, options),
    }
}

fn read_hcl(file: &Arc<File>, options: &Options) -> Result<Parsed, Diagnostics> {
    let top = parse::body(file)?;
    shape::check(&top, &[], &["job", "variable", "variables", "locals"])?;
    let named = |name| top.blocks.iter().filter(move |block| block.name == name);
    let mut jobs = named("job");
    let job = jobs.next().ok_or_else(|| file.at(0..0).error("the file has no job block"))?;
    if let Some(second) = jobs.next() {
        return Err(second.location.error("a file holds one job, and this is a second").into());
    }

    let mut evaluator = Evaluator::new(options.base_dir.as_deref());
    variables::define(&top, options, &mut evaluator)?;
    locals::define(named("locals"), &mut evaluator)?;
    let (json, locations) = decode::job(job, evaluator)?;
    let job =
        serde_json::from_value(json).map_err(|error| job.location.error(error.to_string()))?;
    Ok(Parsed { job, format: Format::Hcl, locations })
}
