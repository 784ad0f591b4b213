//! Variables, by namespace and then by path.

use std::sync::Arc;

use model::{Variable, VariableKey};
use scheduler::differing_keys;

use super::State;

impl State {
    pub fn variable(&self, key: &VariableKey) -> Option<&Arc<Variable>> {
        self.variables.get(key)
    }

    pub fn variables(&self) -> impl Iterator<Item = &Arc<Variable>> {
        self.variables.values()
    }

    /// Those of one namespace whose paths start with `prefix`.
    pub fn variables_in(
        &self,
        namespace: &str,
        prefix: &str,
    ) -> impl Iterator<Item = &Arc<Variable>> {
        let first = VariableKey { namespace: namespace.into(), path: prefix.into() };
        let onward = self.variables.range(first.clone()..).map(|(_, variable)| variable);
        onward.take_while(move |variable| variable.key.starts_with(&first))
    }

    /// Those that came, went or changed. If this state follows from `old`, the rest cost nothing.
    pub fn variables_changed_since<'a>(
        &'a self,
        old: &'a Self,
    ) -> impl Iterator<Item = VariableKey> + 'a {
        differing_keys(&old.variables, &self.variables)
    }
}
