//! The work that the server has for plugins' controllers.

use std::sync::Arc;

use api::{StorageOperation, view};
use axum::response::Response;
use model::acl::Level;
use model::acl::NamespaceCapability::CsiReadVolume;
use model::{Index, Operation, OperationId};
use server::{Kind, State};

use crate::access::Scope;
use crate::error::Result;
use crate::listing;
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Operations))
}

/// One that concerns no volume or reservation is in every namespace, for who may read plugins.
pub fn list(state: &State, request: &Request) -> Result<Response> {
    let (scope, status) = (Scope::of(request, CsiReadVolume), request.query.text("status"));
    let ids = listing::ids_with::<OperationId>(request.prefix());
    let operations = ids.into_iter().flat_map(|ids| state.operations(ids)).filter(|operation| {
        let namespace = operation.namespace();
        namespace.map_or(request.permissions.plugin(Level::Read), |own| scope.holds(own))
            && status.is_none_or(|status| status == operation.status.name())
    });
    let items = operations.map(|it| ((it.stamps.create_index, it.id), it.as_ref()));
    let show = |operation| show(state, operation);
    listing::respond(request, items, show, show)
}

pub fn show(state: &State, operation: &Operation) -> StorageOperation {
    view::operation(operation, |node| state.node(node).map(Arc::as_ref))
}
