//! `tentpeg var list`.

use anyhow::bail;
use api::Variable;
use api::client::{Answer, routes};
use serde_json::json;

use super::show::{Layout, Out};
use crate::cli::format::{self, row};
use crate::cli::options::{Connection, Paging};
use crate::cli::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// List only the paths that start with this
    prefix: Option<String>,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (out, client) = (self.layout.choose(Out::Table)?, self.connection.client()?);
        let route = self.paging.apply(routes::variables().with_some("prefix", self.prefix));
        let Answer { value: found, index, next_token } = client.read(&route)?;
        match out {
            Out::Hcl | Out::None => bail!("a list's -out is go-template, json, table or terse"),
            Out::Json if self.paging.is_asked() => {
                let meta = json!({"LastIndex": index, "NextToken": next_token.unwrap_or_default()});
                return output::json(&json!({"Data": found, "QueryMeta": meta}));
            }
            Out::Json | Out::GoTemplate => _ = self.layout.print_data(&found)?,
            Out::Table if found.is_empty() => output::say("No matching variables found")?,
            Out::Table => {
                let row =
                    |it: &Variable| row![it.namespace, it.path, format::unix_time(it.modify_time)];
                output::say(format::table("Namespace|Path|Last Updated", found.iter().map(row)))?;
            }
            Out::Terse if client.namespace() == Some("*") => {
                found
                    .iter()
                    .try_for_each(|it| output::say(format!("{}|{}", it.namespace, it.path)))?;
            }
            Out::Terse => found.iter().try_for_each(|it| output::say(&it.path))?,
        }
        output::end_page(next_token)
    }
}
