//! A tool, ready to be listed in `plugin!`.

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::{
    Context,
    entry::{Entry, Heading},
    output::Outcome,
    schema,
    wire::{Reply, VIEW_TYPE},
};

/// A tool's spec and its function. [`macro@crate::tool`] and [`Tool::plain`] each make one.
pub struct Tool {
    pub(crate) entry: Entry,
    /// The resource that holds its view.
    pub(crate) view: Option<Entry>,
}

impl Tool {
    pub(crate) fn new<A: DeserializeOwned>(
        spec: Value,
        function: impl Fn(A, &Context) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self {
            entry: Entry::with_json_arguments(spec, function),
            view: None,
        }
    }

    /// Gives the tool an HTML page in which a client shows its results. `#[tool(view = "FILE")]` does this.
    ///
    /// `plugin` is a part of the page's URI, so it should be unlike any other plugin's name.
    pub fn with_view(mut self, plugin: &str, html: &'static str) -> Self {
        let name = &self.entry.key;
        let uri = format!("ui://{plugin}/{name}.html");
        let spec = json!({ "name": name, "uri": uri, "mimeType": VIEW_TYPE });
        let mut view = Entry::with_json_arguments(spec, move |_: IgnoredAny, _| {
            Ok(Reply::Text(html.to_owned()))
        });
        self.entry.spec["_meta"]["ui"]["resourceUri"] = json!(uri);
        view.key = uri;
        self.view = Some(view);
        self
    }
}

pub fn typed_tool<A: DeserializeOwned + JsonSchema + 'static>(
    heading: Heading,
    hints: &[(&str, bool)],
    meta: Option<Value>,
    output_schema: Option<Value>,
    function: fn(A, &Context) -> Outcome,
) -> Tool {
    let mut spec = heading.into_spec();
    spec.insert(
        "inputSchema".into(),
        schema::closed(schema::of_arguments::<A>()),
    );
    if let Some(output_schema) = output_schema {
        spec.insert("outputSchema".into(), output_schema);
    }
    if !hints.is_empty() {
        spec.insert("annotations".into(), hints.iter().copied().collect());
    }
    spec.extend(meta.map(|meta| ("_meta".to_owned(), meta)));
    Tool::new(spec.into(), function)
}
