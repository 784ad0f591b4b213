//! `tentpeg var put`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use api::Variable;
use api::client::{Client, routes};

use super::show::{Layout, Out};
use super::{Syntax, explain};
use crate::cli::options::Connection;
use crate::cli::{Outcome, input, output};

const HELP: &str = r#"Examples:
  tentpeg var put nomad/jobs/web user=me password=-
  tentpeg var put -force nomad/jobs/web certificate=@web.pem
  tentpeg var put @spec.nv.hcl"#;

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A path, a specification as @FILE or "-", or both; then items as KEY=VALUE, KEY=@FILE or KEY=-
    #[arg(required = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
    /// Only if this is its modify index [default: the specification's, or 0 for a new variable]
    #[arg(long, value_name = "INDEX", conflicts_with = "force")]
    check_index: Option<u64>,
    /// Replace it, whatever its modify index
    #[arg(long)]
    force: bool,
    /// The specification's format [default: by the file's name, or else json]
    #[arg(long = "in", value_name = "FORMAT")]
    syntax: Option<Syntax>,
    /// Say on standard error what is written
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let out = self.layout.choose(Out::None)?;
        let reads_input = |argument: &&String| *argument == "-" || value_of(argument) == Some("-");
        if self.arguments.iter().filter(reads_input).count() > 1 {
            bail!("standard input can be read only once");
        }
        let (mut variable, assignments) = describe(&self.arguments, self.syntax)?;
        for (position, assignment) in assignments.iter().enumerate() {
            // It may be a secret whose key was left out.
            let pair = assignment.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) =
                pair.with_context(|| format!("item {} is not KEY=VALUE", position + 1))?;
            match read_value(value)? {
                value if value.is_empty() => variable.items.remove(key),
                value => variable.items.insert(key.to_owned(), value),
            };
        }
        let check_index = (!self.force).then(|| self.check_index.unwrap_or(variable.modify_index));
        if self.verbose {
            let keys: Vec<_> = variable.items.keys().collect();
            output::warn(format!("Writing the items {keys:?} to {:?}", variable.path));
        }
        let route = routes::variable(&variable.path).with_some("cas", check_index);
        let written = client_for(&self.connection, &variable)?.put(&route, &variable);
        let written = written.map_err(|error| explain(error, check_index))?;
        let Variable { path, modify_index, .. } = &written;
        match out {
            Out::None => {
                output::done(format!("Created variable {path:?} with modify index {modify_index}"))
            }
            _ => self.layout.print(out, &written),
        }
    }
}

/// The variable that the leading path and specification give, and the arguments after those.
pub(super) fn describe(
    arguments: &[String],
    syntax: Option<Syntax>,
) -> Result<(Variable, &[String])> {
    let (path, rest) = match arguments {
        [path, rest @ ..] if file_of(path).is_none() => (Some(path), rest),
        rest => (None, rest),
    };
    let (mut variable, rest) = match rest.first().and_then(|first| file_of(first)) {
        Some(file) => (read_specification(file, syntax)?, &rest[1..]),
        None => (Variable::default(), rest),
    };
    variable.path = path.unwrap_or(&variable.path).trim_matches('/').to_owned();
    if variable.path.is_empty() || variable.path.contains('=') {
        bail!("give the variable's path first, or in its specification");
    }
    Ok((variable, rest))
}

/// A namespace on the command line wins over the specification's.
pub(super) fn client_for(connection: &Connection, variable: &Variable) -> Result<Client> {
    let client = connection.client()?;
    Ok(match (client.namespace(), variable.namespace.as_str()) {
        (Some(_), _) | (None, "") => client,
        (None, own) => client.in_namespace(own),
    })
}

fn value_of(assignment: &str) -> Option<&str> {
    Some(assignment.split_once('=')?.1)
}

fn file_of(argument: &str) -> Option<&Path> {
    argument.strip_prefix('@').or((argument == "-").then_some("-")).map(Path::new)
}

fn read_specification(path: &Path, syntax: Option<Syntax>) -> Result<Variable> {
    let source = input::read(path)?;
    let by_name =
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("hcl")).then_some(Syntax::Hcl);
    match syntax.or(by_name).unwrap_or(Syntax::Json) {
        Syntax::Hcl => Ok(jobspec::parse_variable(&source)?),
        Syntax::Json => api::decode::from_slice(source.text()?.as_bytes()).context(source.name),
    }
}

/// `\@` stands for a value's own first `@`.
fn read_value(value: &str) -> Result<String> {
    let Some(path) = file_of(value) else {
        return Ok(value
            .strip_prefix('\\')
            .filter(|it| it.starts_with('@'))
            .unwrap_or(value)
            .into());
    };
    let source = input::read(path)?;
    String::from_utf8(source.bytes).ok().with_context(|| format!("{} is not UTF-8", source.name))
}
