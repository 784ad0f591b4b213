//! `tentpeg node pool`.

use std::path::PathBuf;

use anyhow::Result;
use api::NodePool;
use api::client::routes;
use jobspec::hcl1::Body;

use crate::cli::format::{Fields, Page};
use crate::cli::options::{Connection, Paging, Style};
use crate::cli::{Outcome, lookup, output, specification, tables};

const APPLY_HELP: &str = r#"A specification:
  node_pool "storage" {
    description = "Nodes with large disks"
    meta {
      owner = "databases"
    }
  }"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List node pools
    List {
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show a node pool
    Info {
        /// The pool's name, or a prefix of it
        name: String,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// Create or update a node pool
    #[command(after_help = APPLY_HELP)]
    Apply {
        /// The specification, or "-" for standard input
        file: PathBuf,
        /// Read the specification as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connection: Connection,
    },
    /// Delete a node pool that has no node and no live job
    Delete {
        /// The pool's whole name
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { paging, style, connection } => {
                let route = paging.apply(routes::node_pools());
                style.show(&connection.client()?, &route, |pools| Ok(tables::node_pools(&pools)))
            }
            Self::Info { name, style, connection } => {
                let client = connection.client()?;
                let route = routes::node_pool(&lookup::node_pool(&client, &name)?.name);
                style.show(&client, &route, |pool| Ok(page(&pool)))
            }
            Self::Apply { file, json, connection } => {
                let pool = specification::read(&file, json, from_hcl)?;
                connection.client()?.put(&routes::change_node_pool(&pool.name), &pool)?;
                output::done(format!("Successfully applied node pool {:?}!", pool.name))
            }
            Self::Delete { name, connection } => {
                connection.client()?.delete(&routes::change_node_pool(&name))?;
                output::done(format!("Successfully deleted node pool {name:?}!"))
            }
        }
    }
}

fn page(pool: &NodePool) -> Page {
    let mut page = Page::new(
        Fields::default().and("Name", &pool.name).and("Description", &pool.description).render(),
    );
    page.section("Metadata", Fields::of(&pool.meta).render());
    page
}

fn from_hcl(mut file: Body) -> Result<NodePool> {
    let pools = <[_; 1]>::try_from(file.labelled_blocks("node_pool")?);
    let pools =
        pools.map_err(|_| file.error("node_pool", "a file must have exactly one such block"));
    file.finish()?;
    let [(name, mut body)] = pools?;
    specification::refuse(&mut body, &["scheduler_config", "node_identity_ttl"])?;
    let description = body.string("description")?.unwrap_or_default();
    let meta = body.map("meta")?;
    body.finish()?;
    Ok(NodePool { name, description, meta, ..NodePool::default() })
}
