//! A Linux guest under qemu, whose power can be cut. It has no network, and three serial lines:
//!
//! | Line | Carries |
//! |---|---|
//! | `/dev/ttyS0` | the console, which is shown if the test fails |
//! | `/dev/ttyS1` | commands from the test, and what they print |
//! | `/dev/ttyS2` | whatever is to be witnessed from outside, and so outlasts a power cut |

mod image;
mod systemd;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

pub use image::Machine;
use testkit::scratch;

/// Emulation is many times slower than the host, so silence means more only after this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(240);

const KERNEL_FLAGS: &str = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check";

/// Comes before the exit status of each command, and of the boot.
const EXIT: &str = "@exit ";

pub struct Guest {
    qemu: Child,
    lines: Receiver<String>,
    longest_silence: Duration,
}

impl Machine {
    /// Returns once the guest has mounted its disk on `/disk`, and takes commands.
    pub fn boot(&self) -> Guest {
        self.boot_with_cpus(1)
    }

    pub fn boot_with_cpus(&self, cpus: u32) -> Guest {
        let mut qemu = Command::new(&self.qemu);
        // With a thread for each CPU, the emulator now and then locks up the guest's kernel.
        qemu.args([
            "-accel",
            "tcg,thread=single",
            "-smp",
            &cpus.to_string(),
            "-m",
            "1024",
            "-nic",
            "none",
        ])
        .args(["-nodefaults", "-display", "none", "-no-reboot"])
        .args(["-drive", "file=disk,format=raw,if=none,id=disk"])
        .args(["-device", "nvme,drive=disk,serial=disk"])
        .args(["-chardev", "file,id=console,path=console,append=on"])
        .args(["-chardev", "file,id=witness,path=witness,append=on"])
        .args([
            "-serial",
            "chardev:console",
            "-serial",
            "stdio",
            "-serial",
            "chardev:witness",
        ]);
        qemu.arg("-kernel").arg(&self.kernel).arg("-append");
        match self.has_systemd {
            true => qemu.arg(format!("{KERNEL_FLAGS} {}", systemd::KERNEL_FLAGS)),
            false => qemu.arg(KERNEL_FLAGS).arg("-initrd").arg(self.pack()),
        };
        qemu.current_dir(scratch()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut qemu = qemu.spawn().unwrap();

        let (sender, lines) = channel();
        let mut output = BufReader::new(qemu.stdout.take().unwrap());
        std::thread::spawn(move || {
            let mut line = Vec::new();
            // A power cut may leave half a line, which says nothing.
            while output.read_until(b'\n', &mut line).is_ok() && line.pop() == Some(b'\n') {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
                line.clear();
            }
        });
        let longest_silence =
            if self.has_systemd { systemd::LONGEST_SILENCE } else { LONGEST_SILENCE };
        let guest = Guest { qemu, lines, longest_silence };
        guest.finish().unwrap();
        guest
    }

    /// The lines that have been written to `/dev/ttyS2`, in all boots so far, sorted.
    pub fn witnessed(&self) -> Vec<String> {
        let mut lines = self.witnessed_in_order();
        lines.sort();
        lines
    }

    pub fn witnessed_in_order(&self) -> Vec<String> {
        let text = std::fs::read_to_string(scratch().join("witness")).unwrap();
        text.lines().map(String::from).collect()
    }
}

impl Guest {
    /// Starts one line of shell.
    pub fn begin(&self, command: &str) {
        writeln!(self.qemu.stdin.as_ref().unwrap(), "{command}").unwrap();
    }

    /// The next line that the command prints.
    #[track_caller]
    pub fn line(&self) -> String {
        self.lines.recv_timeout(self.longest_silence).expect("the guest goes on talking")
    }

    /// Waits for the command's end. Either way, it returns what the command printed.
    #[track_caller]
    fn finish(&self) -> Result<String, String> {
        let mut output = Vec::new();
        loop {
            let line = self.line();
            match line.strip_prefix(EXIT) {
                Some("0") => return Ok(output.join("\n")),
                Some(_) => return Err(output.join("\n")),
                None => output.push(line),
            }
        }
    }

    #[track_caller]
    pub fn try_run(&self, command: &str) -> Result<String, String> {
        self.begin(command);
        self.finish()
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> String {
        self.try_run(command).unwrap_or_else(|output| panic!("{command} failed:\n{output}"))
    }

    /// Returns the lines that the guest had sent, and the test had yet to read.
    pub fn cut_power(mut self) -> Vec<String> {
        self.qemu.kill().unwrap();
        self.lines.iter().collect()
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
        if std::thread::panicking() {
            let console = std::fs::read(scratch().join("console")).unwrap_or_default();
            eprintln!("---- the guest's console ----\n{}", String::from_utf8_lossy(&console));
        }
    }
}
