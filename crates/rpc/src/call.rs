//! The two ends of a call. They behave the same within a process and across the network.

use model::call::{Failure, FailureKind, Input, Output, Request};
use tokio::sync::mpsc;

/// Messages that may wait in each direction: enough to keep a stream busy, and little memory.
pub(crate) const QUEUE: usize = 4;

/// The answering end. Dropping `output` ends the call; `output.closed()` tells of a hang-up.
#[derive(Debug)]
pub struct Call {
    pub request: Request,
    pub input: mpsc::Receiver<Input>,
    pub output: mpsc::Sender<Output>,
}

/// The asking end. Dropping `output` hangs up; dropping `input` only ends the input.
#[derive(Debug)]
pub struct Caller {
    pub input: mpsc::Sender<Input>,
    pub output: mpsc::Receiver<Output>,
}

impl Call {
    pub fn new(request: Request) -> (Caller, Self) {
        let (input_sender, input) = mpsc::channel(QUEUE);
        let (output, output_receiver) = mpsc::channel(QUEUE);
        (Caller { input: input_sender, output: output_receiver }, Self { request, input, output })
    }

    /// Ends the call with a failure that may pass.
    pub async fn unavailable(self, message: impl ToString) {
        let failure = Failure::new(FailureKind::Unavailable, message);
        // A caller that has hung up needs no answer.
        let _ = self.output.send(Output::Failed(failure)).await;
    }
}
