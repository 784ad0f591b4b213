//! Variables.

use crate::{Variable, VariableLock, duration};

pub fn variable(variable: &model::Variable) -> Variable {
    Variable { items: variable.items.0.clone(), ..variable_stub(variable) }
}

/// With no items.
pub fn variable_stub(variable: &model::Variable) -> Variable {
    let model::Variable { key, lock, stamps, .. } = variable;
    Variable {
        create_index: stamps.create_index.0,
        modify_index: stamps.modify_index.0,
        create_time: stamps.created_at.0,
        modify_time: stamps.modified_at.0,
        lock: lock.map(|lock| VariableLock {
            id: lock.id.to_string(),
            ttl: duration::format(lock.ttl).into(),
            delay: duration::format(lock.delay).into(),
        }),
        ..variable_name(key)
    }
}

/// What a conflict shows of one that is absent, or is locked by another.
pub fn variable_name(key: &model::VariableKey) -> Variable {
    Variable { namespace: key.namespace.to_string(), path: key.path.clone(), ..Variable::default() }
}
