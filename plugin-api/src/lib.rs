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
//! Start with the documentation of [`macro@tool`]. [`Tool::plain`] is the lower-level alternative,
//! for which you write the spec by hand.

mod address;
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
mod logging;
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

pub use address::is_public_address;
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
/// The macro takes the lists `tools`, `prompts` and `resources`, each optional. An entry is the
/// name of an annotated function, an expression that evaluates to a [`Tool`], or `..expression` to
/// add all the items of an iterator. `entry if condition` includes the entry only if the condition
/// is true. Call [`Context::announce_lists_changed`] to evaluate the lists and their conditions
/// again.
///
/// `needs = ...` takes [`Needs`], and `settings = ...` takes [`Settings`]. The list `isolated`
/// names the functions that [`Context::isolate`] can run. Clients do not see those functions.
///
/// | Key | Value |
/// |---|---|
/// | `tools_from` | A `fn(&Context) -> Vec<Tool>` that makes more tools, with the plugin's settings and grants |
/// | `on_stop` | A `fn(&Context)` that has two seconds to flush before the worker ends |
/// | `logging` | `false` leaves the records of `log` and `tracing` to a logger of your own |
///
/// Both functions may return a `Result` instead, whose error is `Display`.
pub use zmcp_plugin_macros::plugin;
/// The attribute takes the options `name = "..."` and `title = "..."`. Parameters work as they do
/// for a [`macro@tool`], except that clients send every value as a string, which is parsed into the
/// parameter's type. An enum parameter offers its variants as completions, and
/// `#[arg(complete = function)]` names a function that suggests values for a [`Completion`].
///
/// The function returns a string, a [`Message`], a `Vec<Message>`, or a `Result` of one.
pub use zmcp_plugin_macros::prompt;
/// The attribute takes `uri = "..."`, and optionally `mime_type`, `name` and `title`. A URI with
/// `{variables}` is a template. Each variable needs a parameter of the same name, which works as it
/// does for a [`macro@prompt`]. A variable written as `{+path}` also matches slashes.
///
/// The function returns a string, a `Vec<u8>`, a JSON [`Value`], or an `Option` or a `Result` of
/// one. `None` means that there is no such resource.
pub use zmcp_plugin_macros::resource;
/// The doc comments of the function and its parameters become the descriptions, and the parameters
/// become the input schema.
///
/// | Option | Meaning |
/// |---|---|
/// | `read_only`, `destructive`, `idempotent`, `open_world` | Hints for the client. Each also takes `= false` |
/// | `name = "..."` | The tool's name, in place of the function's |
/// | `title = "..."` | A display name for people to read |
///
/// A parameter can have any `Deserialize + JsonSchema` type, or be a [`&Context`](Context). Clients
/// may omit an `Option`, and any parameter with `#[arg(default)]` or `#[arg(default = VALUE)]`.
/// `#[arg(name = "...")]` renames a parameter, and `#[arg(header = "Name")]` tells HTTP clients to
/// copy its value into a header. `#[serde]` and `#[schemars]` work as they do on a struct field.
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
/// The macro takes entries as the lists of [`plugin!`] do, and returns a `Vec` of [`Tool`]s.
pub use zmcp_plugin_macros::tools;

/// Items that the code generated by the macros refers to. They may change without notice.
#[doc(hidden)]
pub mod __private {
    pub use {log, schemars, serde, zmcp_plugin_abi as abi};

    /// The interface for plugins in other languages.
    pub const C_HEADER: &str = include_str!("../include/zmcp_plugin.h");

    #[cfg(feature = "tokio")]
    pub use crate::asynchronous::block_on;
    pub use crate::{
        entry::Heading,
        in_process::InProcessHost,
        logging::{log_to_the_server, write_to_log},
        output::Probe,
        panics::{keep_arguments_out_of_panic_logs, plugin_frames},
        prompt::{prompt_reply, typed_prompt},
        resource::{resource_reply, typed_resource},
        runtime::{Define, Registry, Runtime, define, hook},
        schema::{assert_argument, without_private_formats, without_type_lists},
        tool::typed_tool,
    };

    /// A glob import of this module brings the methods of the `Probe` traits into scope without
    /// importing the traits' names.
    pub mod probes {
        pub use crate::output::{
            HasNoSchema as _, HasSchema as _, IsData as _, IsNotResult as _, IsOutput as _,
            IsResult as _,
        };
    }
}
