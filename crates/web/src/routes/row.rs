//! What a row of the table is made of. A topic imports all of it.

use axum::response::Response;
use futures_util::future::BoxFuture;
use http::Method;
pub use model::acl::Level::{List, Read, Write};
pub use model::acl::NamespaceCapability::*;
pub use model::acl::{PoolCapability as Pools, VariableCapability as Paths};
use server::{Reply, State};

pub use super::content::*;
pub use super::parameters::*;
pub use crate::access::Need::{self, *};
use crate::blocking::Changed;
use crate::error::Result;
use crate::handlers::{Order, absent};
use crate::request::Request;

/// Declares a [`Topic`]. A row is:
///
/// ```text
/// /// The summary, in one line.
/// /// Anything more.
/// id: Verb "pattern" as TEMPLATE (Body) [PARAMETERS] -> Answer
///     = need => handler;
/// ```
///
/// The template, the body and the parameters may be left out. Parameters that follow from the need,
/// the handler or the answer are not listed.
macro_rules! routes {
    (
        $topic:ident: $name:literal, $about:literal;
        $(
            $(#[doc = $doc:literal])+
            $id:ident: $verb:ident $pattern:literal $(as $template:ident)? $(($body:ty))?
                $([$($parameter:expr),+])? -> $answer:ty = $need:expr => $handler:expr;
        )+
    ) => {
        pub static $topic: Topic = Topic {
            name: $name,
            about: $about,
            routes: &[$(Route {
                id: stringify!($id),
                docs: &[$($doc),+],
                verb: Verb::$verb,
                pattern: $pattern,
                template: routes!(@optional $($template)?),
                body: routes!(@optional $(<$body>::CONTENT)?),
                parameters: &[$($($parameter),+)?],
                answer: <$answer>::CONTENT,
                need: $need,
                handler: $handler,
            }),+],
        };
    };
    (@optional) => { None };
    (@optional $value:expr) => { Some($value) };
}

macro_rules! node {
    ($handler:path) => {
        Handler::Node(|request| Box::pin($handler(request)))
    };
}

macro_rules! server {
    ($handler:path) => {
        Handler::Server(OnServer::Async(|server, request| Box::pin($handler(server, request))))
    };
}

pub struct Topic {
    pub name: &'static str,
    pub about: &'static str,
    pub routes: &'static [Route],
}

pub struct Route {
    /// Generated clients name their methods by it, so it stays once it is released.
    pub id: &'static str,
    pub docs: &'static [&'static str],
    pub verb: Verb,
    /// Under `/v1/`. A `*` is one segment, and a `**` is a name that may hold slashes.
    pub pattern: &'static str,
    /// The path as OpenAPI writes it, where the handler splits the pattern's `**` in two.
    pub template: Option<&'static str>,
    pub body: Option<Content>,
    pub parameters: &'static [Parameter],
    pub answer: Content,
    pub need: Need,
    pub handler: Handler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Get,
    /// Or `POST`: Nomad's CLI sends the one, and python-nomad the other.
    Put,
    Delete,
}

impl Verb {
    pub fn method(self) -> Method {
        match self {
            Self::Get => Method::GET,
            Self::Put => Method::PUT,
            Self::Delete => Method::DELETE,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Handler {
    /// Needs neither a server nor a node.
    Agent(fn(&Request) -> Result<Response>),
    /// The same, but runs a program of the client's, and so waits its turn.
    Evaluator(fn(&Request) -> Result<Response>),
    /// Tells of this agent and its own host, which it may have to wait for.
    Host(fn(Request) -> BoxFuture<'static, Result<Response>>),
    /// Calls a node, wherever it is.
    Node(fn(Request) -> BoxFuture<'static, Result<Response>>),
    /// Forwarded by an agent that has no server.
    Server(OnServer),
}

#[derive(Clone, Copy)]
pub enum OnServer {
    /// A blocking query.
    Read(Changed, Show),
    /// Changes nothing, and does not wait.
    Compute(Compute),
    Write(Decide, Acknowledge),
    /// Does all for itself: it may give several commands, or wait for a plugin or a node.
    Async(fn(server::Handle, Request) -> BoxFuture<'static, Result<Response>>),
    /// Changes nothing, and goes on answering.
    Stream(fn(server::Handle, Request) -> Result<Response>),
}

type Show = fn(&State, &Request) -> Result<Response>;
type Compute = fn(&server::Handle, &Request) -> Result<Response>;
type Decide = fn(&Request) -> Result<Order>;
type Acknowledge = fn(&Reply, &Request) -> Result<Response>;

pub const fn read(changed: Changed, show: Show) -> Handler {
    Handler::Server(OnServer::Read(changed, show))
}

pub const fn compute(compute: Compute) -> Handler {
    Handler::Server(OnServer::Compute(compute))
}

pub const fn write(decide: Decide, acknowledge: Acknowledge) -> Handler {
    Handler::Server(OnServer::Write(decide, acknowledge))
}

pub const UNSUPPORTED: Handler = Handler::Agent(absent::unsupported);
