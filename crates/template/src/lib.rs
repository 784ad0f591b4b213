//! Go templates, with the helpers of consul-template.
//!
//! Rendering is pure: all that it knows of the outside comes from a [`World`]. It is bounded by
//! [`Limits`], and its errors name a place in the template and never quote its data.
//!
//! `syntax` turns text into a tree, and `render` runs it. `functions` has a table for each kind of
//! helper, `call` is what one is given, and `format` writes values as Go does.

mod budget;
mod call;
mod error;
mod field;
mod format;
mod functions;
mod reads;
mod render;
mod syntax;
mod value;
mod world;

use std::sync::Arc;

use model::inquiry::Inquiry;

pub use self::budget::Limits;
pub use self::error::{Error, Wait};
use self::render::Renderer;
use self::syntax::Tree;
use self::value::Value;
pub use self::world::{HostAddress, World};

/// What stands around an action. An empty one means Go's own.
#[derive(Debug, Clone, Copy, Default)]
pub struct Delimiters<'a> {
    pub left: &'a str,
    pub right: &'a str,
}

/// Cloning is cheap.
#[derive(Clone)]
pub struct Template {
    source: Arc<str>,
    tree: Arc<Tree>,
    is_strict: bool,
}

#[derive(Debug)]
pub struct Rendering {
    pub outcome: Outcome,
    /// All that it met, once each. The outcome holds until the finding of one of them changes.
    pub inquiries: Vec<Inquiry>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Rendered(Vec<u8>),
    Waiting(Wait),
    Failed(Error),
}

impl Template {
    pub fn parse(text: &str, delimiters: Delimiters<'_>) -> Result<Self, Error> {
        let tree = syntax::parse(text, delimiters, functions::find);
        let tree = tree.map_err(|fault| fault.locate(text))?;
        Ok(Self { source: text.into(), tree: Arc::new(tree), is_strict: false })
    }

    /// Makes it an error to take a field that a map does not have.
    #[must_use]
    pub fn error_on_missing_key(self, is_strict: bool) -> Self {
        Self { is_strict, ..self }
    }

    /// It goes on past an inquiry that has no finding yet, so that one pass meets all that it can.
    pub fn render(&self, world: &mut impl World, limits: Limits) -> Rendering {
        let mut renderer = Renderer::new(self, Some(world), limits);
        let text = renderer.run(Value::Nil);
        let (inquiries, wait) = renderer.reads.finish();
        // A failure that follows a wait may come of the blank that stood in for the finding.
        let outcome = match (wait, text) {
            (Some(wait), _) => Outcome::Waiting(wait.locate(&self.source).into()),
            (None, Ok(text)) => Outcome::Rendered(text),
            (None, Err(fault)) => Outcome::Failed(fault.locate(&self.source)),
        };
        Rendering { outcome, inquiries }
    }

    /// Renders it over `data` alone: a function that reads the world fails.
    pub fn apply(&self, data: &serde_json::Value, limits: Limits) -> Result<Vec<u8>, Error> {
        let dot = format::json::to_value(data, format::json::Numbers::Exact);
        Renderer::new(self, None, limits).run(dot).map_err(|fault| fault.locate(&self.source))
    }
}

/// Its text may hold secrets.
impl std::fmt::Debug for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a template of {} bytes", self.source.len())
    }
}
