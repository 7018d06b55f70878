//! The macros of `zmcp-plugin-api`, which re-exports and documents them.

mod function;
mod heading;
mod parameter;
mod plugin;
mod prompt;
mod resource;
mod tool;

use proc_macro::TokenStream;

/// Turns a function into a tool.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(item.into(), "tool", |function| {
        tool::define(options.into(), function)
    })
    .into()
}

/// Turns a function into a prompt.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(item.into(), "prompt", |function| {
        prompt::define(options.into(), function)
    })
    .into()
}

/// Turns a function into a resource, or into a resource template.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(item.into(), "resource", |function| {
        resource::define(options.into(), function)
    })
    .into()
}

/// Builds a list of tools for a server that links them in statically.
#[proc_macro]
pub fn tools(input: TokenStream) -> TokenStream {
    plugin::expand_tools(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Exports what a plugin provides. Use it once, at the top level of `lib.rs`.
#[proc_macro]
pub fn plugin(input: TokenStream) -> TokenStream {
    plugin::expand(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
