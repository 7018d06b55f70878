//! Expands `plugin!`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Error, Expr, ExprRange, LitBool, Result, Token, bracketed,
    meta::ParseNestedMeta,
    parse::{ParseStream, Parser},
    spanned::Spanned,
    token::Bracket,
};

const USAGE: &str = "write `plugin!(tools = [first_tool, second_tool]);`, with `prompts` and `resources` likewise; the other keys are `needs`, `settings`, `isolated`, `tools_from`, `on_stop` and `logging`";

pub fn expand(input: TokenStream) -> Result<TokenStream> {
    let (mut steps, mut logs_to_the_server) = (Vec::new(), true);
    syn::meta::parser(|key| {
        match key.path.get_ident().map(ToString::to_string).as_deref() {
            Some("tools" | "isolated" | "prompts" | "resources") => {
                steps.extend(expand_list(&key)?)
            }
            Some("needs") => {
                let needs: Expr = key.value()?.parse()?;
                steps.push(quote!(__plugin.needs = #needs;));
            }
            Some("settings") => {
                let settings: Expr = key.value()?.parse()?;
                steps.push(quote!(__plugin.settings = ::core::option::Option::Some(#settings);));
            }
            Some("tools_from" | "on_stop") => {
                let (field, function) = (&key.path, key.value()?.parse::<Expr>()?);
                let hook = quote_spanned!(function.span()=> __private::hook(#function));
                steps.push(quote!(__plugin.#field = #hook;));
            }
            Some("logging") => logs_to_the_server = key.value()?.parse::<LitBool>()?.value,
            _ => return Err(key.error(USAGE)),
        }
        Ok(())
    })
    .parse2(input)?;
    if steps.is_empty() {
        let message = format!("this plugin provides nothing: {USAGE}");
        return Err(Error::new(Span::call_site(), message));
    }
    let start_logging = logs_to_the_server
        .then(|| quote!(__private::log_to_the_server(::core::option_env!("CARGO_CRATE_NAME").unwrap_or_default());));
    Ok(quote! {
        const _: () = {
            use ::zmcp_plugin_api::__private::{self, abi as __abi};

            static __PLUGIN: __private::Runtime = __private::Runtime::new(|__plugin| {
                __plugin.name = ::core::option_env!("CARGO_CRATE_NAME");
                __plugin.version = ::core::option_env!("CARGO_PKG_VERSION");
                #(#steps)*
            });

            extern "C" fn __describe() -> __abi::RString {
                #[cfg(not(test))]
                {
                    __private::keep_arguments_out_of_panic_logs();
                    #start_logging
                }
                __PLUGIN.describe(::core::option::Option::None).into()
            }

            extern "C" fn __call(request: __abi::RStr<'_>, host: __abi::Host) -> __abi::RString {
                __PLUGIN.call(request.as_str(), host).into()
            }

            __abi::export_plugin_module!(__abi::PluginModule { describe: __describe, call: __call });
        };
    })
}

pub fn expand_tools(entries: TokenStream) -> Result<TokenStream> {
    let mut steps = Vec::new();
    syn::meta::parser(|key| expand_list(&key).map(|list| steps = list))
        .parse2(quote!(tools = [#entries]))?;
    Ok(quote! {{
        use ::zmcp_plugin_api::__private;
        let mut __plugin = __private::Registry::default();
        #(#steps)*
        __plugin.tools
    }})
}

/// One item of a list such as `tools = [...]`, written `value` or `value if condition`.
struct ListItem {
    value: Expr,
    condition: Option<Expr>,
}

impl ListItem {
    fn parse(input: ParseStream) -> Result<Self> {
        let value = input.parse()?;
        let condition = input
            .parse::<Option<Token![if]>>()?
            .map(|_| input.parse())
            .transpose()?;
        Ok(Self { value, condition })
    }
}

/// Generates the statements that add each item of `key = [...]` to the field `key` of `__plugin`.
fn expand_list(key: &ParseNestedMeta) -> Result<Vec<TokenStream>> {
    let field = &key.path;
    let value = key
        .value()
        .ok()
        .filter(|value| value.peek(Bracket))
        .ok_or_else(|| key.error(USAGE))?;
    let entries;
    bracketed!(entries in value);
    let entries = entries.parse_terminated(ListItem::parse, Token![,])?;
    let add = |entry: &Expr| match entry {
        Expr::Path(path) => {
            // A function that lacks its attribute has no marker type, so the compiler would only
            // say "not a type". With this placeholder, the error says what to do. If the real
            // marker type exists, it shadows the placeholder.
            let placeholder = path.path.get_ident().map(|name| quote!(struct #name {}));
            let define = quote_spanned!(path.span()=> __private::define::<#path, _>());
            quote! {
                #[allow(non_camel_case_types, dead_code, unused_imports)]
                { #placeholder { use self::*; __plugin.#field.push(#define); } }
            }
        }
        Expr::Range(ExprRange {
            start: None,
            end: Some(many),
            ..
        }) => quote!(__plugin.#field.extend(#many);),
        one => quote!(__plugin.#field.push(#one);),
    };
    let statement = |ListItem { value, condition }: &ListItem| {
        let add = add(value);
        condition
            .as_ref()
            .map_or(add.clone(), |condition| quote!(if #condition { #add }))
    };
    Ok(entries.iter().map(statement).collect())
}
