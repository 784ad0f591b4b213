//! `tentpeg operator metrics`.

use api::client::routes;

use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Print Prometheus's text format instead of JSON
    #[arg(long, value_parser = ["prometheus"], conflicts_with_all = ["json", "template"])]
    format: Option<String>,
    /// Indent the JSON
    #[arg(long)]
    pretty: bool,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        if let Some(format) = self.format {
            let chunks = client.download(&routes::metrics_text().with("format", format))?;
            let text = chunks.collect::<Result<Vec<_>, _>>()?.concat();
            return output::done_with_document(&String::from_utf8_lossy(&text));
        }
        self.style.show(&client, &routes::metrics(), |summary| match self.pretty {
            true => Ok(serde_json::to_string_pretty(&summary)?),
            false => Ok(serde_json::to_string(&summary)?),
        })
    }
}
