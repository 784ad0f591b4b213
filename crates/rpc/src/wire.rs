//! The messages on each stream, and the settings on which both ends agree.

use std::time::Duration;

use model::call::{Data, Input, Output, Request};
use model::inquiry::{Asker, Finding, Inquiry};
pub use model::protocol::FromNode;
use model::protocol::ToNode;
use model::{NodeId, NodeSecret};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

include!(concat!(env!("OUT_DIR"), "/tentpeg.v1.Cluster.rs"));

pub const DEFAULT_PORT: u16 = 4647;

/// The largest message is a node's first assignment. This fits a hundred jobs of the largest size
/// that the store takes, or tens of thousands of ordinary ones.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// What a stalled reader can leave unread.
pub const STREAM_WINDOW_BYTES: u32 = 256 << 10;
pub const MAX_STREAMS: u32 = 4096;
/// Room for every stream to stall, so that none ever waits for another's reader.
pub const CONNECTION_WINDOW_BYTES: u32 = STREAM_WINDOW_BYTES * MAX_STREAMS;

/// A connection that has been silent for this long is pinged. Heartbeats usually come sooner.
pub const PING_AFTER: Duration = Duration::from_secs(15);
pub const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// Messages of a session that may wait to be sent. More are dropped, as the protocol allows.
pub const SESSION_QUEUE: usize = 4096;

/// From the server, on a session's stream.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Message(ToNode),
    Council(crate::Council),
    /// Asks the node to open a stream that begins with [`Answer::Open`].
    Call {
        id: Uuid,
        request: Request,
    },
}

/// From a call's asking end, which hangs up by ending the stream.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// First on a stream that the asking end opened.
    Open {
        node: NodeId,
        request: Request,
        /// The secret of the ACL token on whose behalf the call is made.
        #[serde(default)]
        token: Option<Data>,
    },
    Input(Input),
    EndOfInput,
}

/// From a call's answering end.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// First on a stream that the answering end opened.
    Open {
        id: Uuid,
    },
    /// One input was taken, so one more may be sent.
    InputTaken,
    Output(Output),
    /// A stream that ends without this was cut off.
    EndOfOutput,
}

/// From a node, on the stream of its inquiries.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interest {
    /// First on the stream.
    Open {
        node: NodeId,
        secret: Option<NodeSecret>,
    },
    Watch {
        id: u64,
        asker: Asker,
        inquiry: Inquiry,
    },
    Forget {
        id: u64,
    },
}

/// Many tasks may wait on one variable, which is then sent once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Findings {
    pub ids: Vec<u64>,
    pub finding: Finding,
}

pub type Headers = Vec<(String, Data)>;

#[derive(Debug, Serialize, Deserialize)]
pub struct ApiRequest {
    pub method: String,
    pub uri: String,
    pub headers: Headers,
    pub body: Data,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiResponse {
    Head { status: u16, headers: Headers },
    Body(Data),
}

#[cfg(test)]
mod tests {
    use testkit::{assert_understood, sample};

    use super::*;

    /// Each line is a message's type, and then the message as it crossed the wire.
    #[test]
    fn the_first_version_is_read_and_written_as_it_was() {
        for line in String::from_utf8(sample("rpc-v1.txt")).unwrap().lines() {
            let (kind, message) = line.split_once(' ').unwrap();
            match kind {
                "FromNode" => assert_understood::<FromNode>(message),
                "Order" => assert_understood::<Order>(message),
                "Question" => assert_understood::<Question>(message),
                "Answer" => assert_understood::<Answer>(message),
                "Interest" => assert_understood::<Interest>(message),
                "Findings" => assert_understood::<Findings>(message),
                "ApiRequest" => assert_understood::<ApiRequest>(message),
                "ApiResponse" => assert_understood::<ApiResponse>(message),
                _ => panic!("no message is a {kind}"),
            }
        }
    }
}
