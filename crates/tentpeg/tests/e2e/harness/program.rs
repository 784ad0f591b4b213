//! Runs programs with a bare environment, and captures what they print.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;
use testkit::{scratch, wait_for, wait_for_ok};

/// The `tentpeg` that was built for these tests.
pub const BINARY: &str = env!("CARGO_BIN_EXE_tentpeg");

/// Makes `setpriv` run what follows as `nobody`.
pub const AS_NOBODY: [&str; 3] = ["--reuid=65534", "--regid=65534", "--clear-groups"];

/// A path of [`BINARY`] that any user can run, as the build directory may be closed to them.
pub fn binary_for_anyone() -> &'static str {
    const PATH: &str = "/run/bin/tentpeg";
    if !Path::new(PATH).exists() {
        rustix::mount::mount_bind(BINARY, write_file(PATH, "")).unwrap();
    }
    PATH
}

pub fn in_checkout(path: &str) -> PathBuf {
    testkit::repository().join(path).canonicalize().unwrap()
}

/// Writes a file in the directory that programs start in.
pub fn write_file(name: &str, text: &str) -> PathBuf {
    let path = scratch().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, text).unwrap();
    path
}

/// A program to run, as often as needed.
#[derive(Clone)]
#[must_use]
pub struct Program {
    path: PathBuf,
    env: Vec<(String, String)>,
    stdin: String,
    network: Option<String>,
}

impl Program {
    pub fn new(path: impl AsRef<Path>) -> Self {
        let home = scratch().display().to_string();
        Self {
            path: path.as_ref().to_owned(),
            env: Vec::new(),
            stdin: String::new(),
            network: None,
        }
        .env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .env("HOME", &home)
        .env("TMPDIR", &home)
    }

    pub fn tentpeg() -> Self {
        Self::new(BINARY)
    }

    /// The real Nomad's command line. Without it, the test is reported as skipped.
    pub fn nomad() -> Option<Self> {
        Some(Self::new(testkit::program("nomad")?).env("CHECKPOINT_DISABLE", "1"))
    }

    /// A Python that can import python-nomad. Without it, the test is reported as skipped.
    pub fn python_nomad() -> Option<Self> {
        Some(Self::new(testkit::program("python-nomad")?))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn stdin(self, text: &str) -> Self {
        Self { stdin: text.to_owned(), ..self }
    }

    /// In a network namespace that `ip netns` has made. Its mounts stay the test's.
    pub fn in_network(self, namespace: &str) -> Self {
        Self { network: Some(namespace.to_owned()), ..self }
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        self.start(args).wait()
    }

    /// Runs it again and again, until its standard output has all of `wanted`, and returns that.
    #[track_caller]
    pub fn wait_until_it_says(&self, args: &[&str], wanted: &[&str]) -> String {
        wait_for_ok(&format!("`{}` says {wanted:?}", args.join(" ")), || {
            let answer = self.run(args);
            let says_all = wanted.iter().all(|words| answer.stdout.contains(words));
            if says_all { Ok(answer.stdout) } else { Err(answer.stdout + &answer.stderr) }
        })
    }

    /// For `setpriv`: starts our binary as `nobody`.
    pub fn start_tentpeg_as_nobody(&self, args: &[&str]) -> Running {
        self.start(&[&AS_NOBODY[..], &[binary_for_anyone()], args].concat())
    }

    pub fn start(&self, args: &[impl AsRef<OsStr>]) -> Running {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(self.stdin.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        let mut command = Command::new(&self.path);
        if let Some(namespace) = &self.network {
            command = Command::new("nsenter");
            command.arg(format!("--net=/run/netns/{namespace}")).arg(&self.path);
        }
        command.args(args).env_clear().envs(self.env.iter().cloned()).current_dir(scratch());
        command.stdin(stdin).stdout(append(&stdout)).stderr(append(&stderr));
        let args: Vec<_> = command.get_args().collect();
        let name = format!("{} {args:?}", self.path.display());
        Running { name, child: command.spawn().unwrap(), stdout, stderr }
    }
}

/// It is killed when dropped. If the test is failing, what it printed is shown.
pub struct Running {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output so far, then its standard error.
    pub fn output(&self) -> String {
        text(&self.stdout) + &text(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_output(&self, wanted: &str) {
        wait_for_ok(&format!("{} prints {wanted:?}", self.name), || {
            let output = self.output();
            if output.contains(wanted) { Ok(()) } else { Err(output) }
        });
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        assert_eq!(self.child.try_wait().unwrap(), None, "{} has already ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let status = wait_for(&format!("{} ends", self.name), || self.child.try_wait().unwrap());
        let (stdout, stderr) = (text(&self.stdout), text(&self.stderr));
        Outcome { name: self.name.clone(), status, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        if std::thread::panicking() {
            eprintln!("---- {} (pid {}) ----\n{}", self.name, self.pid(), self.output());
        }
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

#[must_use]
pub struct Outcome {
    name: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Returns the standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.exits_with(0).stdout
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        let Self { name, status, stdout, stderr } = &self;
        assert!(status.code() == Some(code), "{name}: {status}, not {code}\n{stdout}{stderr}");
        self
    }
}
