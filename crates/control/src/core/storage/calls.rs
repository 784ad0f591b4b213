//! The call that carries out an operation.

use model::controller::{Call, Shape};
use model::{Operation, OperationKind, Secrets};

use crate::State;

/// `None` for one that needs no call.
pub(super) fn call_for(state: &State, operation: &Operation) -> Option<Call> {
    if let OperationKind::DeleteSnapshot { snapshot, secrets } = operation.kind.clone() {
        return Some(Call::DeleteSnapshot { snapshot, secrets });
    }
    let stock = state.stock(operation.volume.as_ref()?)?;
    let spec = &stock.volume.spec;
    // The calls that a delete waits for need its secrets as much as it does.
    let delete = stock.volume.is_being_deleted.then(|| state.pending_operations(&spec.key));
    let delete = delete.into_iter().flatten().find(|it| it.kind == OperationKind::Delete);
    let secrets = overlaid(&spec.secrets, delete.map(|it| it.secrets.clone()).unwrap_or_default());
    let shape = || Shape {
        capabilities: spec.capabilities.clone(),
        mount_options: spec.mount_options.clone(),
        parameters: spec.parameters.clone(),
    };
    let Some(backing) = &stock.volume.backing else {
        // A pool volume's id can come round again, and must not find what an earlier one left.
        let name = match (&stock.volume.pool, stock.volume.host()) {
            (Some(_), _) => operation.id.to_string(),
            (None, Some(_)) => spec.key.id.to_string(),
            (None, None) => spec.name.clone(),
        };
        return (operation.kind == OperationKind::Create).then(|| Call::Create {
            name,
            size: spec.size,
            shape: shape(),
            topology: spec.topology.clone(),
            content: spec.content.clone(),
            secrets,
        });
    };
    let (volume, context) = (backing.external_id.clone(), backing.context.clone());
    Some(match operation.kind.clone() {
        OperationKind::Validate => Call::Validate { volume, context, shape: shape(), secrets },
        OperationKind::Delete => Call::Delete { volume, secrets },
        OperationKind::Expand { size } => {
            let usage = stock.active_attachments().next().map(|it| spec.complete(&it.usage));
            Call::Expand { volume, size, usage, secrets }
        }
        OperationKind::Attach { node } => {
            let attachment = stock.attachment(node)?;
            let (node, usage) =
                (attachment.external_node_id.clone(), spec.complete(&attachment.usage));
            Call::Attach { volume, node, usage, context, secrets }
        }
        OperationKind::Detach { node } => {
            Call::Detach { volume, node: stock.attachment(node)?.external_node_id.clone(), secrets }
        }
        OperationKind::CreateSnapshot { name, parameters, secrets: own } => {
            Call::CreateSnapshot { volume, name, parameters, secrets: overlaid(&secrets, own) }
        }
        OperationKind::Create
        | OperationKind::Deregister { .. }
        | OperationKind::Reserve { .. }
        | OperationKind::Unreserve { .. }
        | OperationKind::DeleteSnapshot { .. } => return None,
    })
}

pub(super) fn overlaid(base: &Secrets, top: Secrets) -> Secrets {
    Secrets(base.0.clone().into_iter().chain(top.0).collect())
}
