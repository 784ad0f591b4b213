//! Signal numbers on this architecture.

use model::Signal;
use rustix::process::Signal as KernelSignal;

pub const fn kernel_signal(signal: Signal) -> KernelSignal {
    match signal {
        Signal::Hup => KernelSignal::HUP,
        Signal::Int => KernelSignal::INT,
        Signal::Quit => KernelSignal::QUIT,
        Signal::Ill => KernelSignal::ILL,
        Signal::Trap => KernelSignal::TRAP,
        Signal::Abrt => KernelSignal::ABORT,
        Signal::Bus => KernelSignal::BUS,
        Signal::Fpe => KernelSignal::FPE,
        Signal::Kill => KernelSignal::KILL,
        Signal::Usr1 => KernelSignal::USR1,
        Signal::Segv => KernelSignal::SEGV,
        Signal::Usr2 => KernelSignal::USR2,
        Signal::Pipe => KernelSignal::PIPE,
        Signal::Alrm => KernelSignal::ALARM,
        Signal::Term => KernelSignal::TERM,
        Signal::Chld => KernelSignal::CHILD,
        Signal::Cont => KernelSignal::CONT,
        Signal::Stop => KernelSignal::STOP,
        Signal::Tstp => KernelSignal::TSTP,
        Signal::Ttin => KernelSignal::TTIN,
        Signal::Ttou => KernelSignal::TTOU,
        Signal::Urg => KernelSignal::URG,
        Signal::Xcpu => KernelSignal::XCPU,
        Signal::Xfsz => KernelSignal::XFSZ,
        Signal::Vtalrm => KernelSignal::VTALARM,
        Signal::Prof => KernelSignal::PROF,
        Signal::Winch => KernelSignal::WINCH,
        Signal::Io => KernelSignal::IO,
        Signal::Pwr => KernelSignal::POWER,
        Signal::Sys => KernelSignal::SYS,
    }
}
