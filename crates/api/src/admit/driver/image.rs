//! Which image a container runs from, and how to get it.

use std::sync::LazyLock;
use std::time::Duration;

use model::{ImageRequest, RegistryLogin};
use regex::Regex;

use super::Settings;
use crate::admit::limits::MAX_NAME_BYTES;
use crate::admit::literal;
use crate::duration;

/// A little looser than any registry, which has the last word.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)^
        (https?:// | docker://)?
        (([A-Za-z0-9.-]+ | \[[0-9A-Fa-f:.]+\]) (:[0-9]+)? /)?  # registry
        [a-z0-9]+ (([._-]+ | /) [a-z0-9]+)*                    # repository
        (:\w[\w.-]{0,127})?                                    # tag
        (@[a-z0-9]+:[0-9a-f]{32,})?                            # digest
    $";
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) fn image(config: &mut Settings<'_>) -> ImageRequest {
    ImageRequest {
        name: name(config),
        load: config.text("load"),
        force_pull: config.flag("force_pull"),
        pull_timeout: pull_timeout(config),
        login: config.block("auth", login).filter(|login| *login != RegistryLogin::default()),
        auth_soft_fail: config.flag("auth_soft_fail"),
    }
}

/// A bad name is not shown, as it may be a URL with a password.
fn name(config: &mut Settings<'_>) -> String {
    let name = config.required("image");
    if name.starts_with("oci-archive:") || name.starts_with("docker-archive:") {
        config.report.problem("image cannot name an archive; give the archive as load");
    } else if is_placeholder(&name) {
        config.report.warn(format_args!(
            "image is {name}, which nothing here replaces, so the task will fail to start; a \
             variable is written with braces"
        ));
    } else if let Some(name) = literal(&name).filter(|name| !name.is_empty()) {
        config.report.require(
            NAME.is_match(name),
            "image must be [REGISTRY/]NAME[:TAG][@DIGEST], with NAME in lower case",
        );
    }
    name
}

/// As in `$IMAGE`. Such a file is validated before another tool fills it in, and Nomad passes it.
fn is_placeholder(name: &str) -> bool {
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    name.len() <= MAX_NAME_BYTES && name.strip_prefix('$').is_some_and(is_word)
}

fn pull_timeout(config: &mut Settings<'_>) -> Option<Duration> {
    let timeout = duration::parse_unsigned(&config.text("image_pull_timeout")?);
    config.report.require(
        timeout.is_some_and(|timeout| !timeout.is_zero()),
        format_args!("image_pull_timeout must be {}", duration::EXPECTED),
    );
    timeout
}

fn login(auth: &mut Settings<'_>) -> RegistryLogin {
    if auth.text("email").is_some() {
        auth.report.warn("email has no effect, as no registry asks for one");
    }
    let verifies = auth.peek("tls_verify").is_null() || auth.flag("tls_verify");
    auth.report.require(
        verifies,
        "tls_verify = false is not supported; a node's configuration says which registries it trusts",
    );
    RegistryLogin {
        username: auth.text("username").unwrap_or_default(),
        password: auth.text("password").unwrap_or_default(),
        server_address: auth.text("server_address").unwrap_or_default(),
    }
}
