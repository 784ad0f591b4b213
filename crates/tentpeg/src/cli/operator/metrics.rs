//! `tentpeg operator metrics`.

use std::process::ExitCode;

use api::client::routes;

use super::options::{Connection, Style};
use super::{Outcome, output};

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

pub fn run(args: Args) -> Outcome {
    let client = args.connection.client()?;
    if let Some(format) = args.format {
        let chunks = client.download(&routes::metrics_text().with("format", format))?;
        let text = chunks.collect::<Result<Vec<_>, _>>()?.concat();
        output::write_document(&String::from_utf8_lossy(&text))?;
        return Ok(ExitCode::SUCCESS);
    }
    args.style.show(&client, &routes::metrics(), |summary| match args.pretty {
        true => Ok(serde_json::to_string_pretty(&summary)?),
        false => Ok(serde_json::to_string(&summary)?),
    })
}
