//! The `server` block's `store`, which replaces the whole of an earlier one.

use jobspec::Diagnostics;
use jobspec::hcl1::Body;
use server::{EtcdConfig, EtcdLogin};

use super::reading::{merge, parsed, unquoted};
use super::value;

/// An error quotes no line, since the block may hold a password.
pub(super) fn read(server: &mut Body) -> Result<Option<EtcdConfig>, Diagnostics> {
    last(server).map_err(|errors| errors.map(unquoted))
}

fn last(server: &mut Body) -> Result<Option<EtcdConfig>, Diagnostics> {
    let mut store = None;
    for (kind, block) in server.labelled_blocks("store")? {
        if kind != "etcd" {
            let message = format!("there is no store {kind:?}: write \"etcd\", or leave it out");
            return Err(server.error("store", message).into());
        }
        store = Some(etcd(block)?);
    }
    Ok(store)
}

fn etcd(mut block: Body) -> Result<EtcdConfig, Diagnostics> {
    let mut config = EtcdConfig {
        endpoints: block.list("endpoints")?.unwrap_or_default(),
        ca_file: parsed(&mut block, "ca_file", value::absolute_path)?,
        cert_file: parsed(&mut block, "cert_file", value::absolute_path)?,
        key_file: parsed(&mut block, "key_file", value::absolute_path)?,
        ..EtcdConfig::default()
    };
    merge::<String>(&mut config.prefix, block.string("prefix")?);
    merge(&mut config.lease, block.duration("lease")?);
    if let Some(history) = block.duration("history")? {
        config.history = Some(history).filter(|history| !history.is_zero());
    }
    let login = (block.string("username")?, block.string("password")?);
    block.clone().finish()?;
    config.login = match login {
        (Some(user), Some(password)) => Some(EtcdLogin { user, password }),
        (None, None) => None,
        (Some(_), None) => return Err(block.error("password", "username needs this").into()),
        (None, Some(_)) => return Err(block.error("username", "password needs this").into()),
    };
    config.check().map_err(|error| block.location().error(format!("server.store: {error}")))?;
    Ok(config)
}
