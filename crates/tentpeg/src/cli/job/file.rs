//! A job file: reading it with its variables, checking it and submitting it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use api::client::{self, Client, Settings, routes};
use api::{Job, JobRegisterRequest, JobSubmission};

use jobspec::{Format, Options, Parsed, Source};

use crate::cli::flags::{Switch, assignment};
use crate::cli::options::given;
use crate::cli::{format, input, output};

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
            var_files: self.var_file.iter().map(|path| input::read(path)).collect::<Result<_>>()?,
            env: env.collect(),
            base_dir: Some(PathBuf::from(".")),
            strict: self.hcl2_strict,
            ..Options::default()
        })
    }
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
    pub fn load(&self) -> Result<JobFile> {
        let format = if self.json { Format::Json } else { Format::Auto };
        JobFile::load(&self.path, &Options { format, ..self.variables.options()? })
    }

    /// The arguments that would read the same job again, quoted for a shell.
    pub fn retyped(&self) -> String {
        let Variables { var, var_file, hcl2_strict } = &self.variables;
        let words = (var.iter().map(|(name, value)| format!("-var={name}={value}")))
            .chain(var_file.iter().map(|path| format!("-var-file={}", path.display())))
            .chain((!hcl2_strict).then(|| "-hcl2-strict=false".to_owned()))
            .chain([self.path.display().to_string()]);
        words.map(format::shell_word).collect::<Vec<_>>().join(" ")
    }
}

/// A job, and the text and variables that it came from.
pub struct JobFile {
    name: String,
    parsed: Parsed,
    submission: JobSubmission,
}

impl JobFile {
    pub fn load(path: &Path, options: &Options) -> Result<Self> {
        let source = input::read(path)?;
        let parsed = jobspec::parse_job(source.clone(), options)?;
        let from_env = options.env.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix("NOMAD_VAR_")?.to_owned(), value.clone()))
        });
        let var_files =
            options.var_files.iter().map(Source::text).collect::<Result<Vec<_>, _>>()?;
        let submission = JobSubmission {
            source: source.text()?,
            format: if parsed.format == Format::Json { "json" } else { "hcl2" }.to_owned(),
            variable_flags: from_env.chain(options.vars.iter().cloned()).collect(),
            variables: var_files.join("\n"),
            ..JobSubmission::default()
        };
        Ok(Self { name: source.name, parsed, submission })
    }

    pub fn job(&self) -> &Job {
        &self.parsed.job
    }

    pub fn id(&self) -> &str {
        self.job().id.as_deref().or(self.job().name.as_deref()).unwrap_or_default()
    }

    /// A client for this job. The namespace and the region that a file names win over the flags.
    pub fn client(&self, settings: Settings) -> Result<Client> {
        let region = given(&self.job().region).or(settings.region);
        self.client_in_any_region(Settings { region, ..settings })
    }

    /// The same, whichever region the file names.
    pub fn client_in_any_region(&self, settings: Settings) -> Result<Client> {
        let namespace = given(&self.job().namespace).or(settings.namespace);
        Ok(Client::new(Settings { namespace, ..settings })?)
    }

    /// Judges the job as a server would, and returns the warnings. Errors point into the file.
    pub fn check(&self) -> Result<String> {
        // Only a server knows whether a region is the right one.
        let region = self.job().region.as_deref().unwrap_or("global");
        match api::admit(self.job(), api::Defaults { namespace: "default", region }) {
            Ok(admitted) => Ok(api::warnings_text(&admitted.warnings)),
            Err(invalid) => {
                let located: Vec<_> =
                    invalid.problems.iter().map(|problem| self.locate(problem)).collect();
                bail!(located.join("\n\n"))
            }
        }
    }

    /// A problem starts with the blocks around it, and then, as a rule, with the field's name.
    fn locate(&self, problem: &str) -> String {
        let is_block = |part: &&str| {
            part.split_once(' ')
                .is_none_or(|(_, name)| name.starts_with('"') && name.ends_with('"'))
        };
        let mut parts = problem.split(": ").peekable();
        let mut path: Vec<_> = std::iter::from_fn(|| parts.next_if(is_block)).collect();
        let field = parts.next().and_then(|message| message.split(' ').next());
        path.extend(field.map(|field| field.trim_matches('"')));
        match self.parsed.locate(&path.join(" > ")) {
            Some(location) => location.error(problem).to_string(),
            None => format!("{}: {}", self.name, output::harmless(problem)),
        }
    }

    /// A server knows no line numbers, so its refusal gives way to our own if we have one.
    pub fn explain(&self, error: client::Error) -> anyhow::Error {
        self.check().err().unwrap_or_else(|| error.into())
    }

    /// Submits the job on the given terms, and returns the ID of its evaluation, which may be empty.
    pub fn register(&self, client: &Client, terms: JobRegisterRequest) -> Result<String> {
        let (job, submission) = (Some(self.job().clone()), Some(self.submission.clone()));
        let request = JobRegisterRequest { job, submission, ..terms };
        let answer =
            client.put(&routes::register_job(), &request).map_err(|error| self.explain(error))?;
        output::warnings("Job", &answer.warnings);
        Ok(answer.eval_id)
    }
}
