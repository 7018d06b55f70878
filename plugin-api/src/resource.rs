//! A resource or a resource template, ready to be listed in `plugin!`.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Context,
    entry::{Completers, Entry, Heading},
    output::{DataConverter, Outcome, Output},
    schema,
    wire::{self, Reply},
};

/// A resource's spec and its function. [`macro@crate::resource`] makes one.
pub struct Resource(pub(crate) Entry);

#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    note = "return a string, a `Vec<u8>`, a JSON `Value`, or an `Option` or a `Result` of one"
)]
pub trait ResourceOutput {
    fn into_outcome(self) -> Outcome;
}

impl ResourceOutput for String {
    fn into_outcome(self) -> Outcome {
        Ok(self.into_reply())
    }
}

impl ResourceOutput for &str {
    fn into_outcome(self) -> Outcome {
        Ok(self.into_reply())
    }
}

impl ResourceOutput for Vec<u8> {
    fn into_outcome(self) -> Outcome {
        Ok(Reply::Blob(wire::base64(&self)))
    }
}

impl ResourceOutput for Value {
    fn into_outcome(self) -> Outcome {
        DataConverter.convert(self)
    }
}

impl<T: ResourceOutput> ResourceOutput for Option<T> {
    fn into_outcome(self) -> Outcome {
        self.map_or(Ok(Reply::NotFound), T::into_outcome)
    }
}

pub fn resource_reply(output: impl ResourceOutput) -> Outcome {
    output.into_outcome()
}

pub fn typed_resource<A: DeserializeOwned + JsonSchema + 'static>(
    heading: Heading,
    uri: &str,
    mime_type: Option<&str>,
    completers: Completers,
    function: fn(A, &Context) -> Outcome,
) -> Resource {
    let mut spec = heading.into_spec();
    spec.insert(
        if uri.contains('{') {
            "uriTemplate"
        } else {
            "uri"
        }
        .into(),
        uri.into(),
    );
    spec.extend(mime_type.map(|mime_type| ("mimeType".to_owned(), mime_type.into())));
    Resource(Entry::with_string_arguments(
        uri,
        spec,
        &schema::of_arguments::<A>(),
        completers,
        function,
    ))
}
