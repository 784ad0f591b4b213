//! Carries a call over a stream, whichever end opened it.
//!
//! Output is held back by HTTP/2's flow control. Input is counted here instead: its stream must
//! never fill, or a hang-up would wait behind input that a task is not reading.

use std::future::pending;

use model::call::{Input, Output};
use tokio::sync::{Semaphore, mpsc};
use tonic::Streaming;

use crate::wire::{Answer, Question};
use crate::{Call, Caller};

/// Inputs that may be on their way at once.
const INPUT_WINDOW: usize = 8;

/// The stream ended before the call did.
pub(crate) struct CutOff;

/// Has the far end of a stream answer `call`.
pub(crate) async fn ask(
    call: &mut Call,
    questions: mpsc::Sender<Question>,
    mut answers: Streaming<Answer>,
) -> Result<(), CutOff> {
    let Call { input, output, .. } = call;
    let window = Semaphore::new(INPUT_WINDOW);
    let send_input = async {
        while let (Ok(permit), Some(input)) = (window.acquire().await, input.recv().await) {
            permit.forget();
            let _ = questions.send(Question::Input(input)).await;
        }
        let _ = questions.send(Question::EndOfInput).await;
        pending().await
    };
    let receive_output = async {
        loop {
            match answers.message().await {
                Ok(Some(Answer::InputTaken)) => window.add_permits(1),
                Ok(Some(Answer::Output(next))) => {
                    let is_last = matches!(next, Output::Failed(_));
                    if output.send(next).await.is_err() || is_last {
                        return Ok(());
                    }
                }
                Ok(Some(Answer::EndOfOutput)) => return Ok(()),
                Ok(Some(Answer::Open { .. }) | None) | Err(_) => return Err(CutOff),
            }
        }
    };
    tokio::select! {
        () = output.closed() => Ok(()),
        result = receive_output => result,
        never = send_input => never,
    }
}

/// Answers the far end of a stream with what `caller` is told, until the far end hangs up.
pub(crate) async fn answer(
    caller: Caller,
    mut questions: Streaming<Question>,
    answers: mpsc::Sender<Answer>,
) {
    let Caller { input, mut output } = caller;
    let (arrived, mut waiting) = mpsc::channel::<Input>(INPUT_WINDOW);
    let receive_input = async {
        let mut arrived = Some(arrived);
        loop {
            match (questions.message().await, &arrived) {
                (Ok(Some(Question::Input(next))), Some(arrived)) => {
                    if arrived.try_send(next).is_err() {
                        return; // The far end does not keep to the window.
                    }
                }
                (Ok(Some(Question::EndOfInput)), _) => arrived = None,
                _ => return,
            }
        }
    };
    let deliver_input = async {
        while let Some(next) = waiting.recv().await {
            let _ = input.send(next).await;
            let _ = answers.send(Answer::InputTaken).await;
        }
        drop(input);
    };
    let send_output = async {
        while let Some(next) = output.recv().await {
            let _ = answers.send(Answer::Output(next)).await;
        }
        let _ = answers.send(Answer::EndOfOutput).await;
    };
    // Leaving before the far end does could reset the stream with output still unread.
    let work = async {
        tokio::join!(deliver_input, send_output);
        pending().await
    };
    tokio::select! {
        () = receive_input => {}
        () = answers.closed() => {}
        () = work => {}
    }
}
