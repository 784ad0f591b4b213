//! Reads a job file, in HCL2 or JSON.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Diagnostic, Diagnostics, Location, Source};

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
    /// Where relative paths start. With `None`, functions that touch files are refused.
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
    /// nearest block around it.
    pub fn locate(&self, mut path: &str) -> Option<&Location> {
        loop {
            if let Some(location) = self.locations.get(path) {
                return Some(location);
            }
            path = path.rsplit_once(" > ")?.0;
        }
    }
}

/// Reads one job.
pub fn parse_job(source: Source, options: &Options) -> Result<Parsed, Diagnostics> {
    let file = source.decode()?;
    if options.format == Format::Hcl || !file.looks_like_json() {
        return Err(Diagnostic::new("only JSON jobs can be read").into());
    }
    let invalid = |error: serde_json::Error| Diagnostic::new(format!("{}: {error}", file.name));
    let mut json: serde_json::Value = serde_json::from_str(&file.text).map_err(invalid)?;
    let job = json.get_mut("Job").map(serde_json::Value::take).unwrap_or(json);
    let job = serde_json::from_value(job).map_err(invalid)?;
    Ok(Parsed { job, format: Format::Json, locations: BTreeMap::new() })
}
