//! Expands `#[tool]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Error, LitBool, Result, Token, meta::ParseNestedMeta, parse::Parser, spanned::Spanned};

use crate::{function::Function, heading::Heading};

/// The options that set a tool hint, each paired with the hint's name in MCP.
const HINTS: [(&str, &str); 4] = [
    ("read_only", "readOnlyHint"),
    ("destructive", "destructiveHint"),
    ("idempotent", "idempotentHint"),
    ("open_world", "openWorldHint"),
];

#[derive(Default)]
struct Options {
    heading: Heading,
    hints: Vec<(&'static str, bool)>,
}

pub fn define(input: TokenStream, function: &Function) -> Result<TokenStream> {
    let mut options = Options::default();
    syn::meta::parser(|option| options.read(&option)).parse2(input)?;
    if ["readOnlyHint", "destructiveHint"]
        .iter()
        .all(|hint| options.hints.contains(&(hint, true)))
    {
        let message = "a tool cannot be both `read_only` and `destructive`: remove one";
        return Err(Error::new(Span::call_site(), message));
    }
    check_name(options.heading.name(function))?;
    if let Some(argument) = function
        .arguments()
        .find(|argument| argument.completer().is_some())
    {
        let message =
            "MCP completes only the arguments of prompts and resources: remove `complete`";
        return Err(Error::new_spanned(argument.ident(), message));
    }
    let heading = options.heading.expression(function);
    let hints = options
        .hints
        .iter()
        .map(|(hint, value)| quote!((#hint, #value)));

    let span = function.output.span();
    let opener = function.opener();
    let converter = quote!((&#opener.value()).converter());
    let caller = function.caller(quote_spanned!(span=> |__value| #converter.convert(__value)));
    let body = quote! {
        __private::typed_tool(
            #heading,
            &[#(#hints),*],
            (&#opener.value()).output_schema(),
            #caller,
        )
    };
    Ok(function.implement(quote!(::zmcp_plugin_api::Tool), body))
}

impl Options {
    fn read(&mut self, option: &ParseNestedMeta) -> Result<()> {
        if let Some((_, hint)) = HINTS.iter().find(|(name, _)| option.path.is_ident(name)) {
            let value = !option.input.peek(Token![=]) || option.value()?.parse::<LitBool>()?.value;
            self.hints.push((hint, value));
            return Ok(());
        }
        self.heading.read(
            option,
            "#[tool] takes `read_only`, `destructive`, `idempotent`, `open_world`,",
        )
    }
}

fn check_name((name, span): (String, Span)) -> Result<()> {
    let is_portable = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=64).contains(&name.len()) && name.chars().all(is_portable) {
        return Ok(());
    }
    let message = "clients need a tool's name to be 1 to 64 of A-Z, a-z, 0-9, `_` and `-`: \
                   choose one with #[tool(name = \"...\")]";
    Err(Error::new(span, message))
}
