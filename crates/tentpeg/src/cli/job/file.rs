//! Reading a job file, with its variables.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jobspec::limits::MAX_FILE_BYTES;
use jobspec::{Format, Options, Parsed, Source};

use crate::cli::flags::Switch;

/// The flags that give values to a job file's variables.
#[derive(clap::Args)]
pub struct Variables {
    /// Set a variable of the job file. Repeatable; NOMAD_VAR_<NAME> sets one too
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    var: Vec<(String, String)>,
    /// Set variables from a file of HCL or JSON. Repeatable
    #[arg(long, value_name = "PATH")]
    var_file: Vec<PathBuf>,
    /// Refuse a value for a variable that the job file does not declare
    #[arg(long, default_value = "true", switch())]
    hcl2_strict: bool,
}

impl Variables {
    pub fn options(&self) -> Result<Options> {
        let env = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Ok(Options {
            vars: self.var.clone(),
            var_files: self.var_file.iter().map(|path| read(path)).collect::<Result<_>>()?,
            env: env.collect(),
            strict: self.hcl2_strict,
            ..Options::default()
        })
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// The arguments of a command that reads one job file.
#[derive(clap::Args)]
pub struct FileArgs {
    /// The job file, or "-" for standard input
    #[arg(value_name = "JOB_FILE")]
    path: PathBuf,
    /// Read the file as JSON: a job, or an object with a "Job" field
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    variables: Variables,
}

impl FileArgs {
    pub fn load(&self) -> Result<Parsed> {
        let format = if self.json { Format::Json } else { Format::Auto };
        let base_dir = self.path.parent().filter(|parent| *parent != Path::new(""));
        let base_dir = Some(base_dir.unwrap_or(Path::new(".")).to_owned());
        let options = Options { format, base_dir, ..self.variables.options()? };
        Ok(jobspec::parse_job(read(&self.path)?, &options)?)
    }
}

/// Reads a file, or standard input for `-`. It stops one byte past what the parsers accept.
pub fn read(path: &Path) -> Result<Source> {
    let limit = MAX_FILE_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let (name, result) = if path == Path::new("-") {
        ("<stdin>".to_owned(), io::stdin().take(limit).read_to_end(&mut bytes))
    } else {
        let result = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
        (path.display().to_string(), result)
    };
    result.with_context(|| format!("cannot read {name}"))?;
    Ok(Source::new(name, bytes))
}
