//! `tentpeg namespace`.

use std::path::Path;

use anyhow::Result;
use api::Namespace;
use api::client::{Client, routes};
use jobspec::hcl1::Body;

use super::format::{Fields, Page};
use super::options::{Connection, Style};
use super::{Outcome, lookup, output, specification, tables};

const APPLY_HELP: &str = r#"Examples:
  tentpeg namespace apply -description "Test runs" qa
  tentpeg namespace apply qa.hcl

A specification:
  name        = "qa"
  description = "Test runs"
  meta {
    owner = "quality"
  }"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List namespaces
    List {
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show a namespace
    Status(ShowArgs),
    /// Print a namespace as JSON
    Inspect(ShowArgs),
    /// Create or update a namespace
    #[command(after_help = APPLY_HELP)]
    Apply(ApplyArgs),
    /// Delete a namespace that has no live job, volume or variable
    Delete {
        /// The namespace's whole name
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// The namespace's name, or a prefix of it
    name: String,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// A name, a specification file, or "-" for a specification on standard input
    input: String,
    /// What the namespace is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Read the specification as JSON
    #[arg(long)]
    json: bool,
    // The server refuses it by name.
    #[arg(long, hide = true)]
    quota: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { style, connection } => {
                style.show(&connection.client()?, &routes::namespaces(), |found| {
                    Ok(tables::namespaces(&found))
                })
            }
            Self::Status(args) => show(&args.connection.client()?, &args.name, &args.style),
            Self::Inspect(mut args) => {
                args.style.json = true;
                Self::Status(args).run()
            }
            Self::Apply(args) => args.run(),
            Self::Delete { name, connection } => {
                connection.client()?.delete(&routes::change_namespace(&name))?;
                output::done(format!("Successfully deleted namespace {name:?}!"))
            }
        }
    }
}

pub fn show(client: &Client, prefix: &str, style: &Style) -> Outcome {
    let name = lookup::namespace(client, prefix)?.name;
    style.show(client, &routes::namespace(&name), |namespace| {
        let head = Fields::default()
            .and("Name", &namespace.name)
            .and("Description", &namespace.description);
        let mut page = Page::new(head.render());
        page.section("Metadata", Fields::of(&namespace.meta).render());
        Ok(page)
    })
}

impl ApplyArgs {
    fn run(self) -> Outcome {
        let client = self.connection.client()?;
        let path = Path::new(&self.input);
        // No name has a dot or a slash, so a misspelt file is not mistaken for one.
        let mut namespace =
            if self.input == "-" || self.input.contains(['.', '/']) || path.is_file() {
                specification::read(path, self.json, from_hcl)?
            } else {
                match client.get(&routes::namespace(&self.input)) {
                    Err(error) if error.is_not_found() => {
                        Namespace { name: self.input, ..Namespace::default() }
                    }
                    existing => existing?,
                }
            };
        namespace.description = self.description.unwrap_or(namespace.description);
        namespace.quota = self.quota.unwrap_or(namespace.quota);
        client.put(&routes::change_namespace(&namespace.name), &namespace)?;
        output::done(format!("Successfully applied namespace {:?}!", namespace.name))
    }
}

fn from_hcl(mut body: Body) -> Result<Namespace> {
    specification::refuse(
        &mut body,
        &["quota", "capabilities", "node_pool_config", "vault", "consul"],
    )?;
    let name = body.string("name")?.ok_or_else(|| body.error("name", "is required"));
    let description = body.string("description")?.unwrap_or_default();
    let meta = body.map("meta")?;
    body.finish()?;
    Ok(Namespace { name: name?, description, meta, ..Namespace::default() })
}
