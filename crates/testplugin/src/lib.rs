//! A CSI plugin and a Docker volume plugin that take nothing on trust, and fail on request.
//!
//! ```ignore
//! testplugin::entry_point!(); // Once, at the root of the test binary.
//!
//! let plugin = Plugin::csi("strict").without(Feature::Snapshot);
//! let _running = plugin.start(PluginRole::Monolith, "node-1", &socket);
//! let hang = plugin.inject(Fault::hang_after(Method::Publish).on("data"));
//! // ... have Tentpeg use the volume "data" ...
//! hang.wait_until_hit();
//! hang.release();
//! // ... and stop using it ...
//! plugin.wait_until_released("data");
//! plugin.assert_no_violations();
//! ```
//!
//! A volume is a directory, and is mounted by a real bind mount. A call that breaks the protocol is
//! refused, and recorded as a violation. All that a plugin knows is in its directory, so it survives
//! being killed, and any number of instances can play the nodes of one storage system.
//!
//! An instance is the test binary run again, as in `testkit`. So it is never stale or missing,
//! however the tests were built, and it is there in a virtual machine too.

#![allow(clippy::unwrap_used, reason = "it fails a test by panicking")]

mod csi;
mod docker;
mod fault;
mod gate;
mod holders;
mod journal;
mod plugin;
mod program;
mod state;

pub use fault::{Fault, Injected};
pub use journal::{Call, Method, Outcome};
pub use plugin::Plugin;
pub use program::{Running, run};
pub use state::{Mount, Settings, Volume};

/// Lets the test binary serve as the plugins. It must be at the root of the crate.
#[macro_export]
macro_rules! entry_point {
    () => {
        #[test]
        #[ignore = "it is no test, but where a plugin that a test starts begins"]
        fn testplugin() {
            let mut args = std::env::args().skip_while(|arg| arg != "--").peekable();
            if args.next().is_some() && args.peek().is_some_and(|arg| arg == "testplugin") {
                $crate::run(args.skip(1));
            }
        }
    };
}
