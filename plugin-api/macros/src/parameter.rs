//! Reads one parameter of an annotated function: the call's context, or an argument.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, Ident, Lit, LitStr, Pat, Result, Token, Type,
    ext::IdentExt, meta::ParseNestedMeta, spanned::Spanned,
};

/// Attributes that move from a parameter to its field in the generated struct.
const FORWARDED: [&str; 3] = ["doc", "serde", "schemars"];

pub enum Parameter {
    Context,
    Argument(Box<Argument>),
}

pub struct Argument {
    ident: Ident,
    ty: Type,
    forwarded: Vec<Attribute>,
    rename: Option<LitStr>,
    default: Option<Expr>,
    complete: Option<Expr>,
}

impl Parameter {
    pub fn read(input: &FnArg) -> Result<Self> {
        let FnArg::Typed(input) = input else {
            let message = "write a free function without `self`, and keep its state in a `static`";
            return Err(Error::new_spanned(input, message));
        };
        match &*input.ty {
            Type::Reference(reference) if is_context(&reference.elem) => return Ok(Self::Context),
            ty if contains_reference(ty.to_token_stream()) => {
                let message =
                    "an argument must be owned: use `String` for `&str`, `Vec<T>` for `&[T]`";
                return Err(Error::new_spanned(&input.ty, message));
            }
            Type::ImplTrait(_) => {
                let message = "name the argument's type, since `impl Trait` has no schema";
                return Err(Error::new_spanned(&input.ty, message));
            }
            _ => {}
        }
        let Pat::Ident(pattern) = &*input.pat else {
            let message = "give this parameter a plain name, which becomes the argument's name";
            return Err(Error::new_spanned(&input.pat, message));
        };
        let mut argument = Argument {
            ident: pattern.ident.clone(),
            ty: Type::clone(&input.ty),
            forwarded: input
                .attrs
                .iter()
                .filter(|a| is_forwarded(a))
                .cloned()
                .collect(),
            rename: None,
            default: None,
            complete: None,
        };
        for attribute in input.attrs.iter().filter(|a| a.path().is_ident("arg")) {
            attribute.parse_nested_meta(|option| argument.read_option(&option))?;
        }
        Ok(Self::Argument(Box::new(argument)))
    }

    pub fn argument(&self) -> Option<&Argument> {
        match self {
            Self::Context => None,
            Self::Argument(argument) => Some(argument),
        }
    }
}

impl Argument {
    fn read_option(&mut self, option: &ParseNestedMeta) -> Result<()> {
        if option.path.is_ident("default") {
            self.default = Some(if option.input.peek(Token![=]) {
                option.value()?.parse()?
            } else {
                syn::parse_quote!(::core::default::Default::default())
            });
        } else if option.path.is_ident("name") {
            self.rename = Some(option.value()?.parse()?);
        } else if option.path.is_ident("header") {
            let header: LitStr = option.value()?.parse()?;
            self.forwarded
                .push(syn::parse_quote!(#[schemars(extend("x-mcp-header" = #header))]));
        } else if option.path.is_ident("complete") {
            self.complete = Some(option.value()?.parse()?);
        } else {
            return Err(option.error(
                "#[arg] takes `default`, `default = VALUE`, `name = \"...\"`, `header = \"...\"` and `complete = function`",
            ));
        }
        Ok(())
    }

    pub fn ident(&self) -> &Ident {
        &self.ident
    }

    /// Returns the argument's name as clients see it.
    pub fn name(&self) -> String {
        self.rename
            .as_ref()
            .map_or_else(|| self.ident.unraw().to_string(), LitStr::value)
    }

    pub fn completer(&self) -> Option<&Expr> {
        self.complete.as_ref()
    }

    /// Generates this argument's field in the `__Arguments` struct.
    pub fn field(&self) -> TokenStream {
        let Self {
            ident,
            ty,
            forwarded,
            ..
        } = self;
        let rename = self
            .rename
            .as_ref()
            .map(|name| quote!(#[serde(rename = #name)]));
        let default = self.default.as_ref().map(|_| {
            let function = self.default_function().to_string();
            quote!(#[serde(default = #function)])
        });
        quote!(#(#forwarded)* #rename #default #ident: #ty)
    }

    /// Generates the items that accompany this argument's field: the function that returns its
    /// default value, if it has one, and a compile-time check of its type.
    pub fn support(&self) -> TokenStream {
        let (ty, function) = (&self.ty, self.default_function());
        let default = self.default.as_ref().map(|value| match value {
            // Convert string literals, so that `default = "text"` works for a `String` or a
            // `PathBuf`.
            Expr::Lit(ExprLit {
                lit: Lit::Str(_), ..
            }) => {
                quote!(fn #function() -> #ty { ::core::convert::Into::into(#value) })
            }
            _ => quote!(fn #function() -> #ty { #value }),
        });
        let check = quote_spanned!(ty.span()=> const _: () = __private::assert_argument::<#ty>(););
        quote!(#default #check)
    }

    fn default_function(&self) -> Ident {
        format_ident!("__default_{}", self.ident.unraw())
    }
}

/// Removes the attributes that only these macros understand. The compiler rejects them on a
/// parameter.
pub fn strip_attributes(input: &mut FnArg) {
    if let FnArg::Typed(input) = input {
        input
            .attrs
            .retain(|a| !is_forwarded(a) && !a.path().is_ident("arg"));
    }
}

fn is_forwarded(attribute: &Attribute) -> bool {
    FORWARDED.iter().any(|name| attribute.path().is_ident(name))
}

fn is_context(ty: &Type) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == "Context"))
}

fn contains_reference(ty: TokenStream) -> bool {
    ty.into_iter()
        .any(|token| matches!(token, TokenTree::Punct(sign) if sign.as_char() == '&'))
}
