//! `tentpeg var`.

mod list;
mod lock;
mod put;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use api::Variable;
use api::client::{self, Cause, routes};
use jobspec::Source;

use self::show::{Layout, Out};
use super::options::Connection;
use super::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or replace a variable
    Put(put::Args),
    /// Show a variable
    Get {
        /// The variable's whole path
        path: String,
        /// Print only this item's value, with no newline
        #[arg(long, value_name = "KEY")]
        item: Option<String>,
        #[command(flatten)]
        layout: Layout,
        #[command(flatten)]
        connection: Connection,
    },
    /// List variables, without their items
    List(list::Args),
    /// Delete a variable
    Purge {
        /// The variable's whole path
        path: String,
        /// Only if this is its modify index
        #[arg(long, value_name = "INDEX")]
        check_index: Option<u64>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Run a program while holding a variable's lock
    Lock(lock::Args),
    /// Write an example of a variable's specification
    Init {
        /// Where to write it. An existing file is never replaced [default: spec.nv.hcl or spec.nv.json]
        file: Option<PathBuf>,
        /// Its format
        #[arg(long, value_name = "FORMAT", default_value = "hcl")]
        out: Syntax,
        /// Print nothing
        #[arg(long)]
        quiet: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Syntax {
    Hcl,
    Json,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Put(args) => args.run(),
            Self::Get { path, item, layout, connection } => {
                let out = layout.choose(Out::Table)?;
                let variable = connection.client()?.get(&routes::variable(&path))?;
                let Some(item) = item else { return layout.print(out, &variable) };
                let value = variable.items.get(&item);
                let value = value.with_context(|| format!("the variable has no item {item:?}"))?;
                output::done_with_document(value)
            }
            Self::List(args) => args.run(),
            Self::Purge { path, check_index, connection } => {
                if check_index == Some(0) {
                    bail!("-check-index=0 is no variable's index");
                }
                let route = routes::purge_variable(&path).with_some("cas", check_index);
                connection.client()?.delete(&route).map_err(|it| explain(it, check_index))?;
                output::done(format!("Successfully purged variable {path:?}!"))
            }
            Self::Lock(args) => args.run(),
            Self::Init { file, out, quiet } => {
                let usual = if out == Syntax::Hcl { "spec.nv.hcl" } else { "spec.nv.json" };
                let file = file.unwrap_or(usual.into());
                output::write_new_file(&file, &example(out)?)?;
                let news = format!("Example variable specification written to {}", file.display());
                if quiet { Ok(ExitCode::SUCCESS) } else { output::done(news) }
            }
        }
    }
}

fn example(syntax: Syntax) -> Result<String> {
    let hcl = include_str!("example.nv.hcl");
    let Variable { path, items, .. } = jobspec::parse_variable(&Source::new("example", hcl))?;
    Ok(match syntax {
        Syntax::Hcl => hcl.to_owned(),
        Syntax::Json => format!("{:#}\n", serde_json::json!({"Path": path, "Items": items})),
    })
}

/// The body of a conflict, which is the variable with its items, and so is not to be shown.
fn conflict(error: &client::Error) -> Option<&str> {
    match error {
        client::Error::Request { cause: Cause::Refused { status: 409, message }, .. } => {
            Some(message)
        }
        _ => None,
    }
}

fn explain(error: client::Error, check_index: Option<u64>) -> anyhow::Error {
    let Some(body) = conflict(&error) else { return error.into() };
    // A large variable is cut short.
    let found = serde_json::from_str::<Variable>(body).ok().map(|it| it.modify_index);
    match (check_index, found) {
        (None, _) | (Some(0), Some(0)) => anyhow!("the variable is locked"),
        (Some(given), Some(0)) => {
            anyhow!("Check-and-Set conflict: the variable of index {given} is gone, or is locked")
        }
        (Some(given), Some(index)) => anyhow!(
            "Check-and-Set conflict: the variable's index is {index}, not {given}\n\
             To change it all the same, give -check-index={index}"
        ),
        (Some(given), None) => {
            anyhow!("Check-and-Set conflict: the variable's index is not {given}")
        }
    }
}
