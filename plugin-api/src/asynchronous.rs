//! Runs `async` functions, if the `tokio` feature is enabled.

/// Blocks the call's thread until `future` completes. All calls share one runtime that lives as
/// long as the plugin, so connection pools and spawned tasks outlive a call. If the call is
/// cancelled, the future is dropped.
#[cfg(feature = "tokio")]
pub fn block_on<F: Future>(future: F, context: &crate::Context) -> Result<F::Output, String> {
    use std::{pin::pin, sync::LazyLock, time::Duration};

    use tokio::runtime::{Builder, Runtime};

    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = Builder::new_multi_thread().enable_all().build();
        runtime.expect("the plugin's tokio runtime starts")
    });
    RUNTIME.block_on(async {
        let mut future = pin!(future);
        while !context.is_cancelled() {
            if let Ok(output) = tokio::time::timeout(Duration::from_millis(50), &mut future).await {
                return Ok(output);
            }
        }
        Err("The call was cancelled.".to_owned())
    })
}

#[cfg(feature = "tokio")]
impl crate::Context {
    /// Runs a future on the plugin's runtime, from a function that cannot be `async`, such as that of
    /// [`Tool::plain_with_context`](crate::Tool::plain_with_context). Fails if the call is cancelled.
    pub fn block_on<F: Future>(&self, future: F) -> Result<F::Output, String> {
        block_on(future, self)
    }
}

#[cfg(feature = "tokio")]
#[doc(hidden)]
#[macro_export]
macro_rules! __block_on {
    ($future:expr, $context:expr) => {
        $crate::__private::block_on($future, $context)?
    };
}

#[cfg(not(feature = "tokio"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __block_on {
    ($future:expr, $context:expr) => {
        ::core::compile_error!(
            "an `async fn` needs a runtime: add `features = [\"tokio\"]` to zmcp-plugin-api in Cargo.toml"
        )
    };
}
