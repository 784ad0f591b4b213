//! Keeps work whose cost the client chooses from the threads that carry heartbeats.

use tokio::sync::{Semaphore, oneshot};

use crate::error::{Error, Result};

/// Bounds the API's share of the runtime's blocking threads, which the node needs too.
static WORKERS: Semaphore = Semaphore::const_new(16);

pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    // Boxed, since the runtime compiles a task's whole machinery for each type that it is given.
    start(Box::new(move || drop(sender.send(work())))).await?;
    outcome.await.map_err(|_| Error::internal("the request's handler failed"))?
}

/// For a kind of work that may not take all of the workers.
pub async fn in_turn<T: Send + 'static>(
    turns: &'static Semaphore,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = turns.acquire().await.map_err(Error::internal)?;
    off_thread(move || {
        let _held_even_if_the_client_leaves = turn;
        work()
    })
    .await
}

async fn start(work: Box<dyn FnOnce() + Send>) -> Result<()> {
    let permit = WORKERS.acquire().await.map_err(Error::internal)?;
    tokio::task::spawn_blocking(move || {
        let _held_even_if_the_client_leaves = permit;
        work()
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;
    use std::time::Duration;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn slow_work_in_turns_leaves_workers_for_other_requests() {
        static TURNS: Semaphore = Semaphore::const_new(2);
        static GATE: RwLock<()> = RwLock::new(());
        let (open, opened) = std::sync::mpsc::channel::<()>();
        let (close, closed) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || (GATE.write(), close.send(()), opened.recv()).2);
        closed.await.unwrap();

        let slow = join_all((0..32).map(|_| in_turn(&TURNS, || Ok(GATE.read().is_ok()))));
        let other = async {
            let answer = tokio::time::timeout(Duration::from_secs(30), off_thread(|| Ok(()))).await;
            drop(open);
            answer
        };
        let (slow, other) = tokio::join!(biased; slow, other);
        assert_eq!(other, Ok(Ok(())));
        assert_eq!(slow, vec![Ok(true); 32]);
    }
}
