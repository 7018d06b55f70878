//! Write a plugin for zmcp, the Model Context Protocol server. This is a whole plugin, in a crate
//! with `crate-type = ["cdylib"]`:
//!
//! ```
//! use zmcp_plugin_api::{plugin, tool};
//!
//! /// Counts the words in a text.
//! #[tool(read_only)]
//! fn count_words(
//!     /// The text to count.
//!     text: String,
//!     /// Skip words shorter than this.
//!     min_length: Option<usize>,
//! ) -> usize {
//!     text.split_whitespace().filter(|word| word.len() >= min_length.unwrap_or(0)).count()
//! }
//!
//! plugin!(tools = [count_words]);
//! # fn main() {}
//! ```
//!
//! Start at [`macro@tool`]. [`Tool::plain`] is the form beneath it, with a hand-written spec.

mod asynchronous;
mod completion;
mod content;
mod context;
mod entry;
#[cfg(feature = "files")]
pub mod files;
mod in_process;
mod input;
mod isolation;
mod output;
mod panics;
mod plain;
mod prompt;
mod question;
mod resource;
mod runtime;
mod schema;
mod settings;
mod testing;
mod tool;
#[doc(hidden)]
pub mod wire;

pub use completion::Completion;
pub use content::Content;
pub use context::Context;
pub use input::InputRequired;
pub use isolation::IsolationError;
pub use plain::Map;
pub use prompt::{Message, Prompt};
pub use question::{Form, FormAnswer, Question, Root, Roots, Sample, Sampled, Visit};
pub use resource::Resource;
pub use serde_json::{Value, json};
pub use settings::{Setting, Settings};
pub use testing::TestPlugin;
pub use tool::Tool;
#[doc(inline)]
pub use wire::{Caller, Capabilities, LogLevel, Needs};
/// It takes the lists `tools`, `prompts` and `resources`, each optional. An entry is an annotated
/// function's name, an expression that gives a [`Tool`], or `..expression` for any number of them.
/// `entry if condition` lists it only while that holds.
/// [`Context::announce_lists_changed`] has the lists evaluated again.
///
/// `needs = ...` takes [`Needs`], and `settings = ...` takes [`Settings`]. The list `isolated`
/// has the functions for [`Context::isolate`], which clients do not see.
pub use zmcp_plugin_macros::plugin;
/// It takes `name = "..."` and `title = "..."`. Parameters are as for a [`macro@tool`], and are
/// read from the strings that clients send. An enum completes to its variants, and
/// `#[arg(complete = function)]` suggests values through a [`Completion`].
///
/// The function returns a string, a [`Message`], a `Vec<Message>`, or a `Result` of one.
pub use zmcp_plugin_macros::prompt;
/// It takes `uri = "..."`, and optionally `mime_type`, `name` and `title`. A URI with `{variables}`
/// is a template, and each variable is a parameter, as for a [`macro@prompt`]. `{+path}` also
/// matches slashes.
///
/// The function returns a string, a `Vec<u8>`, a JSON [`Value`], or an `Option` or a `Result` of
/// one. `None` means that there is no such resource.
pub use zmcp_plugin_macros::resource;
/// The doc comments become the descriptions, and the parameters the input schema.
///
/// | Option | Meaning |
/// |---|---|
/// | `read_only`, `destructive`, `idempotent`, `open_world` | Hints for the client. Each also takes `= false` |
/// | `name = "..."` | The tool's name, in place of the function's |
/// | `title = "..."` | A name for people |
///
/// A parameter is any `Deserialize + JsonSchema` type, or [`&Context`](Context). An `Option` may
/// be left out, and so may a parameter with `#[arg(default)]` or `#[arg(default = VALUE)]`.
/// `#[arg(name = "...")]` renames it, `#[arg(header = "Name")]` has HTTP clients mirror it in a
/// header, and `#[serde]` and `#[schemars]` work as on a field.
///
/// The function returns a string, [`Content`], any `Serialize` value, or a `Result` of one of
/// these whose error is `Display`. It may be `async` with this crate's `tokio` feature.
///
/// ```
/// use zmcp_plugin_api::{plugin, tool};
///
/// /// Repeats a word.
/// #[tool(read_only, title = "Repeat")]
/// fn repeat(
///     word: String,
///     #[arg(default = 2)]
///     #[schemars(range(max = 10))]
///     times: usize,
/// ) -> Result<String, &'static str> {
///     if word.is_empty() { Err("the word is empty") } else { Ok(word.repeat(times)) }
/// }
///
/// plugin!(tools = [repeat]);
/// # fn main() {}
/// ```
pub use zmcp_plugin_macros::tool;
/// A `Vec` of [`Tool`]s, from entries as in [`plugin!`], for a server that links them in.
pub use zmcp_plugin_macros::tools;

/// What the macros' output refers to. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde, zmcp_plugin_abi as abi};

    #[cfg(feature = "tokio")]
    pub use crate::asynchronous::block_on;
    pub use crate::{
        entry::Heading,
        in_process::InProcessHost,
        output::Probe,
        panics::keep_arguments_out_of_panic_logs,
        prompt::{prompt_reply, typed_prompt},
        resource::{resource_reply, typed_resource},
        runtime::{Define, Registry, Runtime, define},
        schema::{assert_argument, without_private_formats, without_type_lists},
        tool::typed_tool,
    };

    /// Brings the probes' methods into scope, and no name.
    pub mod probes {
        pub use crate::output::{
            HasNoSchema as _, HasSchema as _, IsData as _, IsNotResult as _, IsOutput as _,
            IsResult as _,
        };
    }
}
