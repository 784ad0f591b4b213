//! `tentpeg volume init`.

use std::path::PathBuf;

use anyhow::Result;
use jobspec::{Source, hcl1};

use super::Kind;
use crate::cli::{Outcome, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tentpeg volume init\n  tentpeg volume init -type host logs.volume.hcl"
)]
pub struct Args {
    /// Where to write it. An existing file is never replaced [default: volume.hcl or volume.json]
    file: Option<PathBuf>,
    /// The type of volume
    #[arg(long = "type", value_name = "TYPE", default_value = "csi")]
    kind: Kind,
    /// Write it as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let default = if self.json { "volume.json" } else { "volume.hcl" };
        let file = self.file.unwrap_or(default.into());
        output::write_new_file(&file, &example(self.kind, self.json)?)?;
        output::done(format!("Example volume specification written to {}", file.display()))
    }
}

fn example(kind: Kind, as_json: bool) -> Result<String> {
    let hcl = match kind {
        Kind::Csi => include_str!("example.csi.hcl"),
        Kind::Host => include_str!("example.host.hcl"),
    };
    if !as_json {
        return Ok(hcl.to_owned());
    }
    Ok(format!("{:#}\n", hcl1::parse(Source::new("example", hcl))?.root.to_json()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_example_says_the_same_in_hcl_and_json() {
        for kind in [Kind::Csi, Kind::Host] {
            let [hcl, json] = [false, true].map(|as_json| {
                jobspec::parse_volume(&Source::new("", example(kind, as_json).unwrap())).unwrap()
            });
            assert_eq!(hcl, json);
        }
    }
}
