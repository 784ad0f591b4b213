//! The plugin without the rest of Tentpeg: `test-plugin SOCKET NODE_ID FREEZE_MILLISECONDS DISK...`.

use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.first().is_some_and(|first| first == localdisk::GUARD_ARG) {
        localdisk::run_guard();
    }
    let [socket, node_id, freeze_limit, disks @ ..] = &arguments[..] else {
        return Err("too few arguments".into());
    };
    Ok(localdisk::serve(localdisk::Config {
        socket: socket.into(),
        node_id: node_id.clone(),
        disks: disks.iter().map(|disk| disk.parse()).collect::<Result<_, _>>()?,
        freeze_limit: Duration::from_millis(freeze_limit.parse()?),
    })?)
}
