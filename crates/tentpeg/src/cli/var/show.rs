//! The formats that a variable is printed in.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, bail};
use api::Variable;
use serde::Serialize;
use serde_json::Value;

use crate::cli::format::{self, Fields, Page};
use crate::cli::template::{self, Template};
use crate::cli::{Outcome, output};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Out {
    GoTemplate,
    Hcl,
    Json,
    None,
    Table,
    /// Only the path
    Terse,
}

#[derive(clap::Args)]
pub struct Layout {
    /// The format [default: json, unless the output is a terminal]
    #[arg(long, value_name = "FORMAT")]
    out: Option<Out>,
    /// For -out=go-template, such as '{{.Path}}'
    #[arg(long, value_name = "TEMPLATE")]
    template: Option<Template>,
}

impl Layout {
    /// Call it before anything is changed.
    pub fn choose(&self, on_terminal: Out) -> Result<Out> {
        let usual = if io::stdout().is_terminal() { on_terminal } else { Out::Json };
        let out = self.out.unwrap_or(usual);
        if (out == Out::GoTemplate) != self.template.is_some() {
            bail!("-out=go-template and -template go together");
        }
        Ok(out)
    }

    pub fn print(&self, out: Out, variable: &Variable) -> Outcome {
        match out {
            Out::GoTemplate | Out::Json => self.print_data(variable),
            Out::Hcl => output::done_with_document(&hcl(variable)),
            Out::None => Ok(ExitCode::SUCCESS),
            Out::Table => output::done(page(variable)),
            Out::Terse => output::done(&variable.path),
        }
    }

    /// Through the template, or else as JSON.
    pub fn print_data(&self, data: &impl Serialize) -> Outcome {
        template::print(self.template.as_ref(), data)
    }
}

fn page(variable: &Variable) -> Page {
    let modified = Some(variable.modify_time).filter(|at| *at != variable.create_time);
    let head = Fields::default()
        .and("Namespace", &variable.namespace)
        .and("Path", &variable.path)
        .and("Create Time", format::unix_time(variable.create_time))
        .and_some("Modify Time", modified.map(format::unix_time))
        .and("Check Index", variable.modify_index);
    let mut page = Page::new(head.render());
    page.section("Items", Fields::of(&variable.items).render());
    page
}

fn hcl(variable: &Variable) -> String {
    let Variable { create_index, modify_index, create_time, modify_time, .. } = variable;
    let (namespace, path) = (quoted(&variable.namespace), quoted(&variable.path));
    let item =
        |(key, value): (&String, &String)| format!("  {} = {}\n", quoted(key), quoted(value));
    let items: String = variable.items.iter().map(item).collect();
    format!(
        "namespace    = {namespace}\n\
         path         = {path}\n\
         create_index = {create_index}\n\
         modify_index = {modify_index} # \"var put\" checks this\n\
         create_time  = {create_time}\n\
         modify_time  = {modify_time}\n\n\
         items = {{\n{items}}}\n"
    )
}

/// HCL has JSON's escapes, but reads none between `${` and its `}`.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace("${", "$\\u007b")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_printed_as_hcl_reads_back() {
        let texts = ["plain", "a.b c", "${\"\n", "\\ \u{1} é \t", "$${x} %{y} # z", ""];
        let items = texts.iter().rev().zip(texts).map(|(key, it)| (key.to_string(), it.to_owned()));
        let variable = Variable {
            path: "a/b".into(),
            modify_index: 7,
            modify_time: 1_662_061_225_600_373_000,
            items: items.collect(),
            ..Variable::default()
        };
        let source = jobspec::Source::new("", hcl(&variable));
        assert_eq!(jobspec::parse_variable(&source).unwrap(), variable);
    }
}
