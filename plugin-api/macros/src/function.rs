//! Reads an annotated function, and generates the code that describes and calls it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Meta, Result, ReturnType, Safety,
    Type, ext::IdentExt, spanned::Spanned,
};

use crate::parameter::{self, Argument, Parameter};

pub struct Function {
    ident: Ident,
    /// The doc comment.
    pub description: String,
    parameters: Vec<Parameter>,
    pub output: Type,
    is_async: bool,
}

/// Expands an attribute macro. The output is the function itself, and a marker type of the same
/// name through which `plugin!` finds the function. `define` returns the marker type's
/// implementation of `Define`.
pub fn expand(
    item: TokenStream,
    attribute: &str,
    define: impl FnOnce(&Function) -> Result<TokenStream>,
) -> TokenStream {
    let Ok(mut item_fn) = syn::parse2::<ItemFn>(item.clone()) else {
        let message = format!("#[{attribute}] goes on a function: write `fn name(...) {{ ... }}`");
        let error = Error::new_spanned(&item, message).into_compile_error();
        return quote!(#error #item);
    };
    let definition = Function::read(&item_fn, attribute).and_then(|function| define(&function));
    item_fn
        .sig
        .inputs
        .iter_mut()
        .for_each(parameter::strip_attributes);
    let (visibility, ident) = (&item_fn.vis, &item_fn.sig.ident);
    let is_method = matches!(item_fn.sig.inputs.first(), Some(FnArg::Receiver(_)));
    let marker = quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #ident {}
    };
    match definition.map_err(Error::into_compile_error) {
        Ok(definition) => quote!(#item_fn #marker #definition),
        Err(error) if is_method => quote!(#item_fn #error),
        // Emit a placeholder implementation, or `plugin!` would add a second, misleading error.
        Err(error) => quote! {
            #item_fn #marker #error
            impl<Item> ::zmcp_plugin_api::__private::Define<Item> for #ident {
                fn define() -> Item { ::core::unreachable!() }
            }
        },
    }
}

impl Function {
    fn read(item: &ItemFn, attribute: &str) -> Result<Self> {
        let signature = &item.sig;
        if !signature.generics.params.is_empty() {
            let message = format!(
                "a {attribute} cannot be generic, since it has one schema: use concrete types"
            );
            return Err(Error::new_spanned(&signature.generics, message));
        }
        if let Safety::Unsafe(keyword) = &signature.safety {
            let message = format!(
                "a {attribute} cannot be an `unsafe fn`: move `unsafe` to a block inside it"
            );
            return Err(Error::new_spanned(keyword, message));
        }
        let output = match &signature.output {
            ReturnType::Default => syn::parse_quote!(()),
            ReturnType::Type(_, output) => Type::clone(output),
        };
        if let Type::ImplTrait(_) = output {
            let message = "name the type that is returned, since `impl Trait` has no schema";
            return Err(Error::new_spanned(output, message));
        }
        Ok(Self {
            ident: signature.ident.clone(),
            description: doc_comment(&item.attrs),
            parameters: signature
                .inputs
                .iter()
                .map(Parameter::read)
                .collect::<Result<_>>()?,
            output,
            is_async: signature.asyncness.is_some(),
        })
    }

    pub fn name(&self) -> String {
        self.ident.unraw().to_string()
    }

    pub fn ident(&self) -> &Ident {
        &self.ident
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Argument> {
        self.parameters.iter().filter_map(Parameter::argument)
    }

    /// Generates a slice of `(name, completion function)` pairs, one for each argument that has a
    /// completion function.
    pub fn completers(&self) -> TokenStream {
        let completers = self.arguments().filter_map(|argument| {
            let (name, function) = (argument.name(), argument.completer()?);
            Some(quote!((#name, #function)))
        });
        quote!(&[#(#completers),*])
    }

    /// Implements `Define<item>` for the marker type. `body` may use `__Arguments`, a struct with
    /// one field for each argument.
    pub fn implement(&self, item: TokenStream, body: TokenStream) -> TokenStream {
        let ident = &self.ident;
        let fields = self.arguments().map(Argument::field);
        let support = self.arguments().map(Argument::support);
        quote! {
            #[allow(non_snake_case)]
            const _: () = {
                use ::zmcp_plugin_api::__private::{self, probes::*};

                #[derive(__private::serde::Deserialize, __private::schemars::JsonSchema)]
                #[serde(crate = "::zmcp_plugin_api::__private::serde")]
                #[schemars(crate = "::zmcp_plugin_api::__private::schemars")]
                struct __Arguments { #(#fields,)* }

                #(#support)*

                impl __private::Define<#item> for #ident {
                    fn define() -> #item { #body }
                }
            };
        }
    }

    /// Generates a closure that calls the function and passes the return value to `convert`. If the
    /// function returns a `Result`, only the `Ok` value is converted, and an `Err` fails the call.
    pub fn caller(&self, convert: TokenStream) -> TokenStream {
        let ident = &self.ident;
        let values = self.parameters.iter().map(|parameter| match parameter {
            Parameter::Context => quote!(__context),
            Parameter::Argument(argument) => {
                let field = argument.ident();
                quote!(__arguments.#field)
            }
        });
        let mut call = quote!(#ident(#(#values),*));
        if self.is_async {
            let context = quote!(__context);
            call = quote_spanned!(ident.span()=> ::zmcp_plugin_api::__block_on!(#call, #context));
        }
        let opener = self.opener();
        let open = quote_spanned!(self.output.span()=> #opener.open(#call));
        quote! {
            |__arguments: __Arguments, __context: &::zmcp_plugin_api::Context| {
                #open.and_then(#convert)
            }
        }
    }

    /// Generates an expression of type `ResultOpener` if the function returns a `Result`, and of
    /// type `ValueOpener` otherwise. Either one's `open` turns the return value into a
    /// `Result<T, String>`.
    pub fn opener(&self) -> TokenStream {
        let output = &self.output;
        quote!((&__private::Probe::<#output>::new()).opener())
    }
}

/// Joins the lines of a doc comment, without the space that follows each `///`.
fn doc_comment(attributes: &[Attribute]) -> String {
    let lines = attributes
        .iter()
        .filter_map(|attribute| match &attribute.meta {
            Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
                Expr::Lit(ExprLit {
                    lit: Lit::Str(line),
                    ..
                }) => Some(line.value()),
                _ => None,
            },
            _ => None,
        });
    let lines: Vec<String> = lines
        .map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned())
        .collect();
    lines.join("\n").trim().to_owned()
}
