//! The options that every attribute takes: `name` and `title`.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{LitStr, Result, meta::ParseNestedMeta};

use crate::function::Function;

#[derive(Default)]
pub struct Heading {
    name: Option<LitStr>,
    title: Option<LitStr>,
}

impl Heading {
    /// Parses a `name` or `title` option. Any other option is an error whose message starts with
    /// `usage`.
    pub fn read(&mut self, option: &ParseNestedMeta, usage: &str) -> Result<()> {
        if option.path.is_ident("name") {
            self.name = Some(option.value()?.parse()?);
        } else if option.path.is_ident("title") {
            self.title = Some(option.value()?.parse()?);
        } else {
            return Err(option.error(format!(
                "{usage} `name = \"...\"` and `title = \"...\"`; the description is the doc comment"
            )));
        }
        Ok(())
    }

    pub fn name(&self, function: &Function) -> (String, Span) {
        match &self.name {
            Some(name) => (name.value(), name.span()),
            None => (function.name(), function.ident().span()),
        }
    }

    pub fn expression(&self, function: &Function) -> TokenStream {
        let (name, description) = (self.name(function).0, &function.description);
        let title = self.title.as_ref().map_or_else(String::new, LitStr::value);
        quote!(__private::Heading { name: #name, title: #title, description: #description })
    }
}
