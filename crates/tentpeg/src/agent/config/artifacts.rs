//! The `artifact` block of `client`.

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use node::{ArtifactConfig, Opening};

use super::reading::{Unhonoured, parsed, set};
use super::value;

pub(super) fn read(
    client: &mut Body,
    config: &mut ArtifactConfig,
    unhonoured: &mut Unhonoured,
) -> Result<(), Diagnostics> {
    let Some(mut body) = client.block("artifact")? else { return Ok(()) };
    // Zero is a choice in each of these: no limit.
    set(&mut config.http_timeout, body.duration("http_read_timeout")?);
    set(&mut config.git_timeout, body.duration("git_timeout")?);
    set(&mut config.max_download_bytes, parsed(&mut body, "http_max_size", size)?);
    set(&mut config.max_unpacked_bytes, parsed(&mut body, "decompression_size_limit", size)?);
    set(&mut config.max_unpacked_files, body.integer::<u64>("decompression_file_count_limit")?);
    set(&mut config.is_isolated, body.bool("disable_filesystem_isolation")?.map(|off| !off));
    if let Some(paths) = body.list(EXTRA_PATHS)? {
        let paths = paths.iter().map(|path| opening(path)).collect::<Result<_, _>>();
        config.extra_paths = paths.map_err(|mistake| body.error(EXTRA_PATHS, mistake))?;
    }
    if let Some(names) = body.string("set_environment_variables")? {
        config.variables = value::items(&names).map(str::to_owned).collect();
    }
    let reason = "such sources are refused at submit";
    unhonoured.ignore(&mut body, &["gcs_timeout", "hg_timeout", "s3_timeout"], reason);
    let reason = "the agent follows no link in an artifact";
    unhonoured.ignore(&mut body, &["disable_artifact_inspection"], reason);
    body.finish()
}

const EXTRA_PATHS: &str = "filesystem_isolation_extra_paths";

fn size(text: &str) -> Result<u64, String> {
    jobspec::parse_size(text).map_err(|mistake| format!("{text:?} {mistake}"))
}

fn opening(text: &str) -> Result<Opening, String> {
    let parts = text.split_once(':').and_then(|(kind, rest)| Some((kind, rest.split_once(':')?)));
    match parts {
        Some(("f" | "d", (mode, path)))
            if mode.chars().all(|it| "rwcx".contains(it)) && path.starts_with('/') =>
        {
            Ok(Opening { path: path.into(), is_writable: mode.contains(['w', 'c']) })
        }
        _ => Err(format!(r#"{text:?} is not KIND:MODE:PATH, as "d:rx:/opt/bin" is"#)),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::tests::{BOTH, load, node};
    use super::*;

    fn block(keys: &str) -> String {
        format!("client {{\n artifact {{\n {keys} \n }}\n }}")
    }

    #[test]
    fn the_keys_reach_the_node() {
        let keys = r#"
            http_read_timeout = "0s"
            git_timeout = "1m"
            s3_timeout = "1m"
            http_max_size = "2KiB"
            decompression_size_limit = "0"
            decompression_file_count_limit = 7
            disable_filesystem_isolation = true
            filesystem_isolation_extra_paths = ["d:rwc:/a:b"]
            set_environment_variables = "A, B""#;
        let expected = ArtifactConfig {
            http_timeout: Duration::ZERO,
            git_timeout: Duration::from_mins(1),
            max_download_bytes: 2048,
            max_unpacked_bytes: 0,
            max_unpacked_files: 7,
            is_isolated: false,
            extra_paths: vec![Opening { path: "/a:b".into(), is_writable: true }],
            variables: vec!["A".into(), "B".into()],
        };
        assert_eq!(node(&[&block(keys)]).artifacts, expected);
        let mistake = block(r#"filesystem_isolation_extra_paths = ["/a"]"#);
        assert!(load(&[BOTH, &mistake], &[]).err().unwrap().contains("KIND:MODE:PATH"));
    }
}
