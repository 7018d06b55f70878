//! Draws a bar chart in a client that shows views. Any other client gets the numbers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zmcp_plugin_api::{plugin, tool};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Bar {
    label: String,
    value: f64,
}

#[derive(Serialize, JsonSchema)]
struct Chart {
    title: String,
    bars: Vec<Bar>,
}

/// Shows the user a bar chart.
#[tool(read_only, view = "chart.html")]
fn bar_chart(title: String, bars: Vec<Bar>) -> Chart {
    Chart { title, bars }
}

plugin!(tools = [bar_chart]);
