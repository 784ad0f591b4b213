//! Clones a repository with the host's `git`.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use linux::Context;
use model::Repository;
use percent_encoding::percent_decode_str;

use super::scale::Scale;
use super::{CONTENT, Error};
use crate::order::Order;

const HOME: &str = "home";
const KEY: &str = "key";
/// No `file`, and no `ext`, which runs a command: not even for a submodule.
const PROTOCOLS: &str = "http:https:ssh:git";
/// A login is kept out of the URL, which anyone can read in a process's arguments, and which git
/// writes into the clone.
const HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$LOGIN_NAME" "$LOGIN_PASSWORD"; }; f"#;
const SSH: &str = "ssh -o BatchMode=yes";
const SSH_WITH_KEY: &str = r#"ssh -o BatchMode=yes -o IdentitiesOnly=yes -i "$HOME/key""#;
const MAX_WORDS_BYTES: u64 = 16 << 10;

pub(super) fn clone(url: &str, repository: &Repository, order: &Order) -> Result<(), Error> {
    let (url, login) = Login::taken_from(url)?;
    fs::create_dir(HOME).context("create", HOME)?;
    let home = std::path::absolute(HOME).context("find", HOME)?;
    if let Some(key) = &repository.ssh_key {
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(home.join(KEY));
        // ssh refuses a key whose last line has no end.
        file.and_then(|mut file| file.write_all(&[key.trim_ascii_end(), b"\n"].concat()))
            .context("write", KEY)?;
    }
    let git = Git {
        home,
        login,
        has_key: repository.ssh_key.is_some(),
        is_insecure: order.artifact.insecure,
        scale: Scale { max_bytes: order.config.max_unpacked_bytes },
    };

    let depth = repository.depth.map(|depth| format!("--depth={depth}"));
    let depth = depth.as_deref().unwrap_or_default();
    match repository.reference.as_deref() {
        None => git.run(".", &["clone", "--quiet", depth, "--", &url, CONTENT])?,
        Some(reference) if depth.is_empty() || is_commit(reference) => {
            git.run(".", &["clone", "--quiet", "--no-checkout", depth, "--", &url, CONTENT])?;
            if !depth.is_empty() {
                git.run(CONTENT, &["fetch", "--quiet", depth, "origin", reference])?;
            }
            git.run(CONTENT, &["checkout", "--quiet", reference, "--"])?;
        }
        Some(name) => {
            git.run(".", &["clone", "--quiet", depth, "--branch", name, "--", &url, CONTENT])?
        }
    }
    if fs::exists(format!("{CONTENT}/.gitmodules")).context("look into", CONTENT)? {
        git.run(CONTENT, &["submodule", "--quiet", "update", "--init", "--recursive", depth])?;
    }
    Ok(())
}

fn is_commit(reference: &str) -> bool {
    matches!(reference.len(), 40 | 64) && reference.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Reads on to the end. The exit status tells of a failure even if the words are lost.
fn first_words(mut errors: impl Read) -> String {
    let mut words = Vec::new();
    let _ = (&mut errors).take(MAX_WORDS_BYTES).read_to_end(&mut words);
    let _ = io::copy(&mut errors, &mut io::sink());
    String::from_utf8_lossy(&words).into_owned()
}

struct Login {
    /// The scheme, host and port that it is for.
    server: String,
    name: String,
    password: String,
}

impl Login {
    fn taken_from(url: &str) -> Result<(String, Option<Self>), Error> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let Some((login, host)) = authority.rsplit_once('@') else {
            return Ok((url.to_owned(), None));
        };
        let (name, password) = login.split_once(':').unwrap_or((login, ""));
        if !scheme.starts_with("http") {
            return Ok((format!("{scheme}://{name}@{host}/{path}"), None));
        }
        let [name, password] =
            [name, password].map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        if name.contains(char::is_control) || password.contains(char::is_control) {
            return Err(Error::Http("its login holds a control character".into()));
        }
        let server = format!("{scheme}://{host}");
        Ok((format!("{server}/{path}"), Some(Self { server, name, password })))
    }
}

struct Git {
    home: PathBuf,
    login: Option<Login>,
    has_key: bool,
    is_insecure: bool,
    scale: Scale,
}

impl Git {
    /// Empty arguments are left out. A git that is still running after an error ends with the fetcher.
    fn run(&self, directory: &str, arguments: &[&str]) -> Result<(), Error> {
        let action = arguments.first().copied().unwrap_or_default().to_owned();
        let mut command = self.command();
        command.current_dir(directory).args(arguments.iter().filter(|it| !it.is_empty()));
        let mut child = command.spawn().context("run", "git")?;
        let (errors, (say, said)) = (child.stderr.take(), mpsc::channel());
        let listener = thread::Builder::new().spawn(move || _ = say.send(errors.map(first_words)));
        listener.context("listen to", "git")?;
        let words = self.scale.watch_until(&said)?.flatten().unwrap_or_default();
        match child.wait().context("wait for", "git")? {
            status if status.success() => Ok(()),
            status if words.is_empty() => Err(Error::Git { action, words: status.to_string() }),
            _ => Err(Error::Git { action, words: self.censor(&words) }),
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        command.env("HOME", &self.home).env("TMPDIR", &self.home);
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", PROTOCOLS);
        if self.has_key || std::env::var_os("GIT_SSH_COMMAND").is_none() {
            command.env("GIT_SSH_COMMAND", if self.has_key { SSH_WITH_KEY } else { SSH });
        }
        if self.is_insecure {
            command.env("GIT_SSL_NO_VERIFY", "1");
        }
        if let Some(Login { server, name, password }) = &self.login {
            command.env("LOGIN_NAME", name).env("LOGIN_PASSWORD", password);
            command.arg("-c").arg(format!("credential.{server}.helper={HELPER}"));
        }
        command
    }

    /// Git passes on what a server says. A name is secret only where it stands for a token.
    fn censor(&self, words: &str) -> String {
        let secret = self
            .login
            .as_ref()
            .map(|it| if it.password.is_empty() { &it.name } else { &it.password });
        match secret.filter(|secret| !secret.is_empty()) {
            Some(secret) => words.trim().replace(secret, "***"),
            None => words.trim().to_owned(),
        }
    }
}
