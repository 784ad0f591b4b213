//! Runs a template's tree.

use std::mem;

use crate::budget::{Budget, Limits};
use crate::call::{Call, Function, Kind};
use crate::error::Fallible;
use crate::format::Sink;
use crate::functions::{Patterns, Scratchpad};
use crate::reads::Reads;
use crate::syntax::{Branch, Command, Node, NodeKind, Operand, Pipeline, Slot, Term};
use crate::value::Value;
use crate::{Template, World, field};

pub struct Renderer<'a> {
    template: &'a Template,
    pub budget: Budget,
    pub reads: Reads<'a>,
    pub scratchpad: Scratchpad,
    pub patterns: Patterns,
    output: Sink,
    /// Of the innermost template, by slot.
    variables: Vec<Value>,
}

#[derive(PartialEq, Eq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

/// The key and item of each round of a `range`.
type Rounds<'a> = Box<dyn Iterator<Item = (Value, Value)> + 'a>;

impl<'a> Renderer<'a> {
    pub fn new(template: &'a Template, world: Option<&'a mut dyn World>, limits: Limits) -> Self {
        Self {
            template,
            budget: Budget::new(limits),
            reads: Reads::new(world, limits.inquiries),
            scratchpad: Scratchpad::default(),
            patterns: Patterns::default(),
            output: Sink::new("the output", limits.output_bytes),
            variables: Vec::new(),
        }
    }

    pub fn run(&mut self, dot: Value) -> Fallible<Vec<u8>> {
        let template = self.template;
        self.enter(&template.tree.main, dot)?;
        mem::take(&mut self.output).finish()
    }

    pub fn defined(&self, name: &str) -> Fallible<&'a [Node]> {
        let nodes = self.template.tree.defined.get(name);
        Ok(nodes.ok_or("no template of this name is defined")?)
    }

    /// What a template gives, as a value.
    pub fn capture(&mut self, nodes: &[Node], dot: Value) -> Fallible<Value> {
        // What is set aside counts as memory, or each level of a recursion could fill a sink.
        self.budget.allocate(self.output.unpaid_bytes())?;
        let outer = mem::replace(&mut self.output, self.budget.sink());
        self.enter(nodes, dot)?;
        mem::replace(&mut self.output, outer).value()
    }

    fn enter(&mut self, nodes: &[Node], dot: Value) -> Fallible<()> {
        let outer = mem::replace(&mut self.variables, vec![dot.clone()]);
        self.nodes(nodes, &dot)?;
        self.variables = outer;
        Ok(())
    }

    fn nodes(&mut self, nodes: &[Node], dot: &Value) -> Fallible<Flow> {
        self.budget.descend()?;
        let mut flow = Flow::Onward;
        for node in nodes {
            flow = self.node(node, dot).map_err(|fault| fault.or_at(node.at))?;
            if flow != Flow::Onward {
                break;
            }
        }
        self.budget.ascend();
        Ok(flow)
    }

    fn node(&mut self, node: &Node, dot: &Value) -> Fallible<Flow> {
        self.budget.step(1)?;
        match &node.kind {
            NodeKind::Text(text) => self.output.put(text),
            NodeKind::Action(pipeline) => match self.pipeline(pipeline, dot)? {
                _ if !pipeline.targets.is_empty() => {}
                Value::Nil => self.output.put("<no value>"),
                value => self.output.show(&value),
            },
            NodeKind::Choice { branches, otherwise } => {
                return self.choice(branches, otherwise, dot);
            }
            NodeKind::Range { over, body, otherwise } => {
                if !self.range(over, body, dot)? {
                    return self.nodes(otherwise, dot);
                }
            }
            NodeKind::Template { name, dot: pipeline } => {
                self.budget.read(name.len())?;
                let dot = pipeline.as_ref().map(|it| self.pipeline(it, dot)).transpose()?;
                self.enter(self.defined(name)?, dot.unwrap_or_default())?;
            }
            NodeKind::Break => return Ok(Flow::Break),
            NodeKind::Continue => return Ok(Flow::Continue),
        }
        self.output.check().map(|()| Flow::Onward)
    }

    fn choice(&mut self, branches: &[Branch], otherwise: &[Node], dot: &Value) -> Fallible<Flow> {
        for branch in branches {
            let value = self.pipeline(&branch.condition, dot)?;
            if value.is_true() {
                return self.nodes(&branch.body, if branch.sets_dot { &value } else { dot });
            }
        }
        self.nodes(otherwise, dot)
    }

    /// Whether the body ran.
    fn range(&mut self, over: &Pipeline, body: &[Node], dot: &Value) -> Fallible<bool> {
        let (whole, mut has_run) = (self.pipeline(over, dot)?, false);
        for (key, item) in rounds(&whole)? {
            has_run = true;
            self.budget.read(key.weight())?;
            for (slot, value) in over.targets.iter().rev().zip([item.clone(), key]) {
                self.set(*slot, value);
            }
            if self.nodes(body, &item)? == Flow::Break {
                break;
            }
        }
        Ok(has_run)
    }

    fn set(&mut self, slot: Slot, value: Value) {
        if self.variables.len() <= slot {
            self.variables.resize(slot + 1, Value::Nil);
        }
        self.variables[slot] = value;
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Fallible<Value> {
        self.budget.descend()?;
        let mut piped = None;
        for Command { head, arguments } in &pipeline.commands {
            piped = Some(self.command(head, arguments, piped, dot)?);
        }
        self.budget.ascend();
        let value = piped.unwrap_or_default();
        pipeline.targets.iter().for_each(|slot| self.set(*slot, value.clone()));
        Ok(value)
    }

    /// The arguments go to the last field of `head`, or to its function if it has no field.
    fn command(
        &mut self,
        head: &Operand,
        arguments: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Fallible<Value> {
        self.budget.step(1 + head.fields.len())?;
        let mut value = match &head.term {
            Term::Function(function) if head.fields.is_empty() => {
                return self.call(function, head.at, arguments, piped, dot);
            }
            Term::Function(function) => self.call(function, head.at, &[], None, dot)?,
            Term::Literal(value) => value.clone(),
            Term::Dot => dot.clone(),
            Term::Variable(slot) => self.variables.get(*slot).cloned().unwrap_or_default(),
            Term::Group(pipeline) => self.pipeline(pipeline, dot)?,
        };
        let Some((last, path)) = head.fields.split_last() else { return Ok(value) };
        for name in path {
            value = self.field(&value, name, head.at)?;
        }
        match field::method(&value, last) {
            Some(method) => {
                let mut values = vec![value];
                values.extend(self.arguments(method, arguments, piped, dot)?);
                Call::run(self, method, head.at, &values, false)
            }
            None if arguments.is_empty() && piped.is_none() => self.field(&value, last, head.at),
            None => Err(format!("{} has no method {last:?}", value.kind()).into()),
        }
    }

    fn field(&mut self, owner: &Value, name: &str, at: usize) -> Fallible<Value> {
        if let Some(method) = field::method(owner, name) {
            return Call::run(self, method, at, std::slice::from_ref(owner), false);
        }
        field::get(owner, name, self.template.is_strict).map_err(|fault| fault.or_at(at))
    }

    fn call(
        &mut self,
        function: &Function,
        at: usize,
        arguments: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Fallible<Value> {
        let is_literal =
            piped.is_none() && arguments.iter().all(|it| matches!(it.term, Term::Literal(_)));
        let values = self.arguments(function, arguments, piped, dot)?;
        Call::run(self, function, at, &values, is_literal)
    }

    fn arguments(
        &mut self,
        function: &Function,
        operands: &[Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Fallible<Vec<Value>> {
        let mut values = Vec::new();
        for operand in operands {
            let value = self.command(operand, &[], None, dot)?;
            if function.kind == Kind::StopsAt(value.is_true()) {
                return Ok(vec![value]);
            }
            values.push(value);
        }
        values.extend(piped);
        Ok(values)
    }
}

fn rounds(whole: &Value) -> Fallible<Rounds<'_>> {
    Ok(match whole {
        Value::Nil => Box::new(std::iter::empty()),
        Value::Int(count) => Box::new((0..*count).map(|round| (round.into(), round.into()))),
        Value::List(list) => Box::new((0_usize..).map(Value::from).zip(list.iter().cloned())),
        Value::Map(map) => {
            Box::new(map.entries.iter().map(|(key, it)| ((&**key).into(), it.into())))
        }
        other => return Err(format!("cannot range over {}", other.kind()).into()),
    })
}
