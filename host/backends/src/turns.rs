//! Bounds the threads that read and render files.

use tokio::sync::Semaphore;
use zmcp_common::os;

/// More would only contend for the disk and the processors.
static TURNS: Semaphore = Semaphore::const_new(16);

/// Runs short blocking work on another thread, once a permit is free.
pub async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let turn = TURNS.acquire().await;
    // The thread holds the permit, since the work runs on even if this future is dropped.
    os::blocking(move || (work(), turn).0).await
}
