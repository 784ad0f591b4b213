//! Why a request was not served. The text of each is the body of the answer.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use model::acl::TokenError;
use model::call::{Failure, FailureKind};
use server::{CommandError, Rejection, RejectionKind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub status: StatusCode,
    pub message: String,
}

impl Error {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn parameter(name: &str, problem: impl std::fmt::Display) -> Self {
        Self::invalid(format!("parameter {name:?}: {problem}"))
    }

    /// Clients look for Nomad's exact words, such as `job not found`.
    pub fn not_found(kind: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("{kind} not found"))
    }

    /// Nomad's words, which its clients look for.
    pub fn denied() -> Self {
        Self::new(StatusCode::FORBIDDEN, "Permission denied")
    }

    pub fn denied_for(reason: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("Permission denied: {reason}"))
    }

    pub fn unsupported(field: &str) -> Self {
        Self::invalid(format!("{field}: not supported by Tentpeg"))
    }

    pub fn unexpected_answer() -> Self {
        Self::new(StatusCode::BAD_GATEWAY, "the node's answer does not fit the question")
    }

    pub fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let status = match failure.kind {
            FailureKind::NotFound => StatusCode::NOT_FOUND,
            FailureKind::Forbidden => StatusCode::FORBIDDEN,
            FailureKind::Invalid => StatusCode::BAD_REQUEST,
            FailureKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            FailureKind::Unsupported => StatusCode::NOT_IMPLEMENTED,
            FailureKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, message: failure.message }
    }
}

impl From<TokenError> for Error {
    fn from(error: TokenError) -> Self {
        match error {
            TokenError::NotFound => Self::denied(),
            TokenError::Expired => Self::new(StatusCode::FORBIDDEN, error),
        }
    }
}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        let status = match rejection.kind() {
            RejectionKind::Invalid => StatusCode::BAD_REQUEST,
            RejectionKind::NotFound => StatusCode::NOT_FOUND,
            RejectionKind::Conflict => StatusCode::CONFLICT,
        };
        Self::new(status, rejection)
    }
}

impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Rejected(rejection) => rejection.into(),
            other => Self::unavailable(other),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, self.message).into_response()
    }
}
