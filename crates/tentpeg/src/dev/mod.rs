//! `tentpeg dev`: a throwaway cluster that runs some jobs and shows all that they do.

mod console;
mod progress;
mod task_output;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, Result, bail};
use api::client::{self, Client, Settings, routes};
use api::{JobRegisterRequest, Namespace};

use self::console::Console;
use crate::agent::{DevCluster, DevOptions};
use crate::cli::job::file::{JobFile, Variables};
use crate::cli::{Outcome, output};
use crate::signals;

const HELP: &str = "\
Runs until Ctrl-C, which stops every task and removes all that the cluster made. Each line of a
task's output follows the task's name and \"|\" for standard output, or \"!\" for standard error.

With -data-dir, the cluster's jobs and volumes are kept for the next run on that directory.

Examples:
  tentpeg dev examples/hello.nomad.hcl
  tentpeg dev -var greeting=Howdy examples/hello.nomad.hcl
  tentpeg dev -data-dir demo/state examples/counter.nomad.hcl
  tentpeg dev    # then, in another terminal: tentpeg job run web.nomad.hcl";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// The jobs to run. "-" is standard input
    #[arg(value_name = "JOB_FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    variables: Variables,
    #[command(flatten)]
    cluster: DevOptions,
}

pub fn run(args: Args) -> Outcome {
    let jobs = load(&args.files, &args.variables)?;
    // Signals are caught before the cluster exists, so that none can leave a part of it behind.
    let (end, ends) = mpsc::channel();
    let console = Console::new(end);
    let interrupted = console.clone();
    signals::forward(&signals::ENDING, move |_| interrupted.end(Ok(())))?;
    console.spawn(Console::end_when_closed);

    let mut cluster = DevCluster::start(args.cluster)?;
    let settings = Settings::new(cluster.address().parse()?);
    let limitations = cluster.limitations();
    let kept_in = cluster.kept_in();
    let (welcome, farewell) =
        (welcome(&settings, &limitations, kept_in, jobs.is_empty()), farewell(kept_in));
    console.spawn(move |console| {
        console.notice(&welcome)?;
        jobs.iter().try_for_each(|job| submit(job, &settings, console))?;
        let client = Client::new(settings)?.in_namespace("*");
        let second_client = client.clone();
        console.spawn(move |console| progress::show_placement_failures(&second_client, console));
        let third_client = client.clone();
        console.spawn(move |console| progress::show_deployments(&third_client, console));
        progress::show_allocations(&client, console)
    });

    // This thread prints nothing until the cluster is gone, as a stalled reader would block it.
    let reason = cluster.run_until(move || ends.recv()?);
    console.spawn(|console| console.farewell("Stopping every task and the cluster..."));
    cluster.stop().context("the cluster did not stop cleanly")?;
    console.close(farewell);
    match reason {
        Err(error) if !error.is::<output::Closed>() => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Reads and checks every file, so that a mistake costs no cluster.
fn load(paths: &[PathBuf], variables: &Variables) -> Result<Vec<JobFile>> {
    let options = variables.options()?;
    let mut jobs: Vec<JobFile> = Vec::new();
    for path in paths {
        let job = JobFile::load(path, &options)?;
        job.check()?;
        let is_same = |other: &JobFile| {
            other.id() == job.id() && other.job().namespace == job.job().namespace
        };
        if let Some(earlier) = jobs.iter().position(is_same) {
            bail!(
                "{} and {} both define job {:?}",
                paths[earlier].display(),
                path.display(),
                job.id()
            );
        }
        jobs.push(job);
    }
    Ok(jobs)
}

fn welcome(
    settings: &Settings,
    limitations: &[String],
    kept_in: Option<&Path>,
    is_empty: bool,
) -> String {
    let address = settings.address.to_string();
    let mut text = match kept_in {
        None => format!("A throwaway cluster is running. Its API is at {address}"),
        Some(path) => {
            format!("A cluster is running in {}. Its API is at {address}", path.display())
        }
    };
    if !limitations.is_empty() {
        text += "\nSome isolation is off here:";
        text.extend(limitations.iter().map(|limitation| format!("\n  - {limitation}")));
    }
    let flag = if address == client::DEFAULT_ADDRESS {
        String::new()
    } else {
        format!(" -address={address}")
    };
    let next = if is_empty { format!("run{flag} JOB_FILE") } else { format!("status{flag}") };
    text + &format!("\nIn another terminal, try: tentpeg job {next}\nPress Ctrl-C to stop it.")
}

fn farewell(kept_in: Option<&Path>) -> String {
    match kept_in {
        None => "Stopped. Nothing is left behind.".to_owned(),
        Some(path) => {
            format!("Stopped. Jobs and volumes are kept in and beside {}.", path.display())
        }
    }
}

fn submit(job: &JobFile, settings: &Settings, console: &Console) -> Result<()> {
    let client = job.client(settings.clone())?;
    // A new cluster has only the default namespace, and nobody has had a chance to add another.
    if let Some(name) = client.namespace().filter(|name| *name != "default") {
        client.put(
            &routes::change_namespace(name),
            &Namespace { name: name.to_owned(), ..Namespace::default() },
        )?;
    }
    job.register(&client, JobRegisterRequest::default())
        .with_context(|| format!("cannot submit job {:?}", job.id()))?;
    console.notice(&format!("Submitted job {:?}", job.id()))
}
