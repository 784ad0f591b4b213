//! Signals, known by name so that records and messages do not depend on an architecture's numbers.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a signal; use a name such as SIGTERM or SIGHUP")]
pub struct UnknownSignal {
    pub name: String,
}

macro_rules! signals {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Signal {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Signal {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

signals! {
    Hup = "SIGHUP", Int = "SIGINT", Quit = "SIGQUIT", Ill = "SIGILL", Trap = "SIGTRAP",
    Abrt = "SIGABRT", Bus = "SIGBUS", Fpe = "SIGFPE", Kill = "SIGKILL", Usr1 = "SIGUSR1",
    Segv = "SIGSEGV", Usr2 = "SIGUSR2", Pipe = "SIGPIPE", Alrm = "SIGALRM", Term = "SIGTERM",
    Chld = "SIGCHLD", Cont = "SIGCONT", Stop = "SIGSTOP", Tstp = "SIGTSTP", Ttin = "SIGTTIN",
    Ttou = "SIGTTOU", Urg = "SIGURG", Xcpu = "SIGXCPU", Xfsz = "SIGXFSZ", Vtalrm = "SIGVTALRM",
    Prof = "SIGPROF", Winch = "SIGWINCH", Io = "SIGIO", Pwr = "SIGPWR", Sys = "SIGSYS",
}

impl Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Takes any case, with or without the `SIG`.
impl FromStr for Signal {
    type Err = UnknownSignal;

    fn from_str(name: &str) -> Result<Self, UnknownSignal> {
        let upper = name.to_ascii_uppercase();
        let bare = match upper.strip_prefix("SIG").unwrap_or(&upper) {
            "IOT" => "ABRT",
            bare => bare,
        };
        let known = Self::ALL.iter().find(|signal| signal.name().strip_prefix("SIG") == Some(bare));
        known.copied().ok_or_else(|| UnknownSignal { name: name.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_people_type_them() {
        for name in ["SIGHUP", "HUP", "hup", "SigHup"] {
            assert_eq!(name.parse(), Ok(Signal::Hup));
        }
        for name in ["", "SIG", "1", "SIGSIGHUP"] {
            assert!(name.parse::<Signal>().is_err(), "{name}");
        }
    }
}
