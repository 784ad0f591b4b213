//! What a route needs of a token, in words.

use model::acl::Capability;

use crate::access::Need;

pub fn sentence(need: Need) -> String {
    match need {
        Need::Nothing => "Needs no token.".to_owned(),
        Need::OwnJudgement => "Needs no capability: the answer depends on the token.".to_owned(),
        Need::Token => "Takes any valid token, and keeps to what it may see or do.".to_owned(),
        _ => format!("Needs {}.", phrase(need)),
    }
}

/// Whether the `namespace` parameter bears on it.
pub fn is_namespaced(need: Need) -> bool {
    match need {
        Need::Namespace(_) | Need::Somewhere(_) | Need::Services | Need::Variable(_) => true,
        Need::All(needs) | Need::Any(needs) => needs.iter().copied().any(is_namespaced),
        _ => false,
    }
}

fn phrase(need: Need) -> String {
    let joined = |needs: &[Need], word| {
        let part = |need: &Need| match need {
            Need::All(_) | Need::Any(_) => format!("({})", phrase(*need)),
            _ => phrase(*need),
        };
        Vec::from_iter(needs.iter().map(part)).join(word)
    };
    match need {
        Need::Nothing | Need::OwnJudgement | Need::Token => "nothing".to_owned(),
        Need::Management => "a management token".to_owned(),
        Need::Node(level) => format!("`node:{}`", level.name()),
        Need::Agent(level) => format!("`agent:{}`", level.name()),
        Need::Operator(level) => format!("`operator:{}`", level.name()),
        Need::Plugin(level) => format!("`plugin:{}`", level.name()),
        Need::Namespace(it) => format!("`{}` in the namespace", it.name()),
        Need::Somewhere(it) => format!("`{}` in the namespace that it concerns", it.name()),
        Need::Allocation(it) => format!("`{}` in the allocation's namespace", it.name()),
        Need::Evaluation(it) => format!("`{}` in the evaluation's namespace", it.name()),
        Need::Deployment(it) => format!("`{}` in the deployment's namespace", it.name()),
        Need::Exec => "`alloc-exec` in the allocation's namespace, and for a `raw_exec` task \
                       `alloc-node-exec` too"
            .to_owned(),
        Need::Pool(it) => format!("`{}` on the node pool", it.name()),
        Need::SomePool(it) => format!("`{}` on some node pool", it.name()),
        Need::Services => "`read-job` in the namespace, or a task's token".to_owned(),
        Need::Variable(it) => format!("`{}` on the variable's path", it.name()),
        Need::All(needs) => joined(needs, ", and "),
        Need::Any(needs) => joined(needs, ", or "),
    }
}
