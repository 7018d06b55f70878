//! Expands `#[tool]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Error, LitBool, LitStr, Result, Token, meta::ParseNestedMeta, parse::Parser, spanned::Spanned,
};

use crate::{function::Function, heading::Heading};

/// The options that set a tool hint, each paired with the hint's name in MCP.
const HINTS: [(&str, &str); 4] = [
    ("read_only", "readOnlyHint"),
    ("destructive", "destructiveHint"),
    ("idempotent", "idempotentHint"),
    ("open_world", "openWorldHint"),
];

const USAGE: &str = "#[tool] takes `read_only`, `destructive`, `idempotent`, `open_world`, `timeout = \"5m\"`, `task`, `task_required`, `asks_first`, `view = \"FILE\"`, `view_only`,";

#[derive(Default)]
struct Options {
    heading: Heading,
    hints: Vec<(&'static str, bool)>,
    timeout: Option<LitStr>,
    /// `optional` or `required`.
    task: Option<&'static str>,
    asks_first: bool,
    view: Option<LitStr>,
    is_only_for_views: bool,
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

    let meta = options.meta()?;
    let view = (options.view.iter()).map(|file| {
        quote_spanned!(file.span()=> .with_view(::core::env!("CARGO_PKG_NAME"), ::core::include_str!(#file)))
    });

    let span = function.output.span();
    let opener = function.opener();
    let converter = quote!((&#opener.value()).converter());
    let caller = function.caller(quote_spanned!(span=> |__value| #converter.convert(__value)));
    let body = quote! {
        __private::typed_tool(
            #heading,
            &[#(#hints),*],
            #meta,
            (&#opener.value()).output_schema(),
            #caller,
        )
        #(#view)*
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
        match option.path.get_ident().map(ToString::to_string).as_deref() {
            Some("timeout") => self.timeout = Some(read_timeout(option)?),
            Some("task") => self.task = Some("optional"),
            Some("task_required") => self.task = Some("required"),
            Some("asks_first") => self.asks_first = true,
            Some("view") => self.view = Some(option.value()?.parse()?),
            Some("view_only") => self.is_only_for_views = true,
            _ => self.heading.read(option, USAGE)?,
        }
        Ok(())
    }

    /// Generates the spec's `_meta`, as an `Option`.
    fn meta(&self) -> Result<TokenStream> {
        if self.asks_first && self.task.is_none() {
            let message = "`asks_first` says when a task begins: add `task`, or remove it";
            return Err(Error::new(Span::call_site(), message));
        }
        let own = [
            (self.timeout.as_ref()).map(|time| quote!("timeout": #time)),
            self.task.map(|support| quote!("task": #support)),
            self.asks_first.then(|| quote!("asks_first": true)),
        ];
        let own = Vec::from_iter(own.into_iter().flatten());
        let members = [
            (!own.is_empty()).then(|| quote!("zmcp": { #(#own),* })),
            (self.is_only_for_views).then(|| quote!("ui": { "visibility": ["app"] })),
        ];
        Ok(match &Vec::from_iter(members.into_iter().flatten())[..] {
            [] => quote!(::core::option::Option::None),
            members => quote!(::core::option::Option::Some(
                ::zmcp_plugin_api::json!({ #(#members),* })
            )),
        })
    }
}

fn read_timeout(option: &ParseNestedMeta) -> Result<LitStr> {
    let message =
        "write a whole number above zero and `ms`, `s`, `m` or `h`, as in `timeout = \"5m\"`";
    let time: LitStr =
        (option.value()?.parse()).map_err(|error| Error::new(error.span(), message))?;
    let is_valid = ["ms", "s", "m", "h"].iter().any(|unit| {
        let number = time.value().strip_suffix(unit).map(str::parse::<u32>);
        matches!(number, Some(Ok(1..)))
    });
    is_valid
        .then(|| time.clone())
        .ok_or_else(|| Error::new(time.span(), message))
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
