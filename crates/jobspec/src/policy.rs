//! ACL policies.

use model::NamespaceName;
use model::acl::{Capability, Labelled, Level, Rules};

use crate::hcl1::{self, Body, Item, Node, Value, elements};
use crate::limits::MAX_POLICY_BYTES;
use crate::{Diagnostic, Diagnostics, Source};

const LEVELS: &[Level] = &[Level::Read, Level::Write, Level::Deny];
const PLUGIN_LEVELS: &[Level] = &[Level::List, Level::Read, Level::Write, Level::Deny];

/// As long as the name of a namespace or a node pool.
const MAX_LABEL_BYTES: usize = 128;

/// Reads a policy in HCL or JSON. An unknown word is an error, as it may be a misspelt denial.
pub fn parse_policy(source: Source) -> Result<Rules, Diagnostics> {
    if source.bytes.len() > MAX_POLICY_BYTES {
        let (name, limit) = (&source.name, MAX_POLICY_BYTES >> 10);
        return Err(Diagnostic::new(format!("{name} is over the limit of {limit} KiB")).into());
    }
    let document = hcl1::parse(source)?;
    let mut body = document.body();
    let mut rules = Rules {
        node: level(&mut body, "node", LEVELS)?,
        agent: level(&mut body, "agent", LEVELS)?,
        operator: level(&mut body, "operator", LEVELS)?,
        quota: level(&mut body, "quota", LEVELS)?,
        plugin: level(&mut body, "plugin", PLUGIN_LEVELS)?,
        ..Rules::default()
    };
    for (label, mut rule) in namespace_rules(&mut body)? {
        check_label(&rule, &label, "-")?;
        if let Some(variables) = only_block(&mut rule, "variables")? {
            read_variables(rules.variables.entry(label.clone()).or_default(), variables)?;
        }
        grant(&mut rules.namespaces, &label, rule)?;
    }
    for (label, rule) in labelled_rules(&mut body, "node_pool")? {
        check_label(&rule, &label, "-_")?;
        grant(&mut rules.node_pools, &label, rule)?;
    }
    for (label, rule) in labelled_rules(&mut body, "host_volume")? {
        grant(&mut rules.host_volumes, &label, rule)?;
    }
    body.finish()?;
    Ok(rules)
}

/// The `policy` of a rule that has no label.
fn level(body: &mut Body, key: &str, levels: &[Level]) -> Result<Option<Level>, Diagnostics> {
    let Some(mut rule) = only_block(body, key)? else { return Ok(None) };
    let words: Vec<_> = levels.iter().map(|level| (level.name(), *level)).collect();
    let level = policy(&mut rule, &words)?.ok_or_else(|| rule.error("policy", "is required"));
    rule.finish()?;
    Ok(Some(level?))
}

fn only_block<'a>(body: &mut Body<'a>, key: &str) -> Result<Option<Body<'a>>, Diagnostic> {
    let mut blocks = body.blocks(key)?.into_iter();
    match (blocks.next(), blocks.next()) {
        (_, Some(second)) => {
            Err(second.location().error(format!("{} may appear only once", body.path_of(key))))
        }
        (first, None) => Ok(first),
    }
}

/// A rule with no label is for the default namespace.
fn namespace_rules<'a>(body: &mut Body<'a>) -> Result<Vec<(String, Body<'a>)>, Diagnostic> {
    let mut rules = Vec::new();
    for block in body.blocks("namespace")? {
        if block.unread().next().is_some() && block.unread().all(is_label) {
            rules.extend(block.by_label("namespace")?);
        } else {
            rules.push((NamespaceName::default().to_string(), block));
        }
    }
    Ok(rules)
}

/// A label reads as a block within the block. So does `variables`, but that holds paths.
fn is_label(item: &Item) -> bool {
    let nodes = elements(&item.node);
    let is_block = |node: &Node| matches!(node.value, Value::Object(_));
    let holds_paths = || nodes.iter().flat_map(Node::items).any(|inner| inner.key == "path");
    !nodes.is_empty() && nodes.iter().all(is_block) && !(item.key == "variables" && holds_paths())
}

fn labelled_rules<'a>(
    body: &mut Body<'a>,
    key: &str,
) -> Result<Vec<(String, Body<'a>)>, Diagnostic> {
    let rules = body.labelled_blocks(key)?;
    match rules.iter().find(|(label, _)| label.is_empty()) {
        Some((_, rule)) => {
            Err(rule.location().error(format!("{} needs a name", body.path_of(key))))
        }
        None => Ok(rules),
    }
}

/// A label that no name can match is a mistake.
fn check_label(rule: &Body, label: &str, punctuation: &str) -> Result<(), Diagnostic> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '*' || punctuation.contains(c);
    if (1..=MAX_LABEL_BYTES).contains(&label.len()) && label.chars().all(allowed) {
        return Ok(());
    }
    Err(rule.location().error(format!(
        "{label:?} must be 1 to {MAX_LABEL_BYTES} letters, digits or characters from \"{punctuation}*\""
    )))
}

fn read_variables<C: Capability>(
    paths: &mut Labelled<C>,
    mut block: Body,
) -> Result<(), Diagnostics> {
    let rules = labelled_rules(&mut block, "path")?;
    let missing = rules.is_empty().then(|| block.error("path", "is required"));
    block.finish()?;
    Diagnostics::check(missing)?;
    for (path, rule) in rules {
        if path.starts_with('/') {
            return Err(rule.location().error("a variable's path never starts with \"/\"").into());
        }
        grant(paths, &path, rule)?;
    }
    Ok(())
}

/// Reads a rule's `policy` and `capabilities`, which add up.
fn grant<C: Capability>(
    rules: &mut Labelled<C>,
    label: &str,
    mut rule: Body,
) -> Result<(), Diagnostics> {
    let mut granted = Vec::new();
    if !C::SHORTHANDS.is_empty() {
        granted.extend(policy(&mut rule, C::SHORTHANDS)?.unwrap_or_default());
    }
    let words: Vec<_> = C::ALL.iter().map(|capability| (capability.name(), *capability)).collect();
    for node in rule.take("capabilities").into_iter().flat_map(|item| elements(&item.node)) {
        granted.push(word(node, &rule.path_of("capabilities"), &words)?);
    }
    rules.grant(label, granted);
    rule.finish()
}

fn policy<T: Copy>(rule: &mut Body, words: &[(&str, T)]) -> Result<Option<T>, Diagnostic> {
    let path = rule.path_of("policy");
    match rule.take("policy")[..] {
        [] => Ok(None),
        // Tools that write policies in JSON spell out the fields that they leave unset.
        [only] if matches!(&only.node.value, Value::String(text) if text.is_empty()) => Ok(None),
        [only] => word(&only.node, &path, words).map(Some),
        [_, second, ..] => Err(second.location.error(format!("{path} may appear only once"))),
    }
}

fn word<T: Copy>(node: &Node, path: &str, words: &[(&str, T)]) -> Result<T, Diagnostic> {
    let Value::String(text) = &node.value else {
        return Err(node.location.error(format!("{path}: this must be a string")));
    };
    let found = words.iter().find(|(word, _)| word == text);
    found.map(|(_, meaning)| *meaning).ok_or_else(|| {
        let known: Vec<_> = words.iter().map(|(word, _)| *word).collect();
        let error = node.location.error(format!("{path}: {text:?} is unknown"));
        error.with_help(format!("use one of: {}", known.join(", "))).suggesting(text, known)
    })
}
