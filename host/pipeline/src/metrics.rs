//! Prometheus metrics for this process.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::{Registry, Unit},
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Bounds the number of series, since a plugin can keep adding tools. Further tools are counted
/// under an empty name.
const MAX_TOOLS: usize = 10_000;
const SECONDS: [f64; 11] = [
    0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0,
];

type Labels<const N: usize> = [(&'static str, String); N];

struct Metrics {
    calls: Family<Labels<1>, Counter>,
    errors: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    restarts: Family<Labels<1>, Counter>,
}

static TOOLS: AtomicUsize = AtomicUsize::new(0);
static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    calls: Family::default(),
    errors: Family::default(),
    durations: Family::new_with_constructor(|| Histogram::new(SECONDS)),
    restarts: Family::default(),
});

/// `tool` must be one that is served, or empty: a client must not be able to add a series.
pub fn count_call(tool: &str, error_code: Option<&str>, duration: Duration) {
    let mut labels = [("tool", tool.to_owned())];
    if METRICS.calls.get(&labels).is_none() && TOOLS.fetch_add(1, Relaxed) >= MAX_TOOLS {
        labels[0].1.clear();
    }
    METRICS.calls.get_or_create(&labels).inc();
    METRICS
        .durations
        .get_or_create(&labels)
        .observe(duration.as_secs_f64());
    if let (Some(code), [tool]) = (error_code, labels) {
        METRICS
            .errors
            .get_or_create(&[tool, ("code", code.to_owned())])
            .inc();
    }
}

/// Counts a restart. A first start only creates the series, with a value of zero.
pub fn count_worker_start(plugin: &str, is_restart: bool) {
    METRICS
        .restarts
        .get_or_create(&[("plugin", plugin.to_owned())])
        .inc_by(is_restart.into());
}

pub fn render() -> String {
    let (mut registry, mut text) = (Registry::with_prefix("zmcp"), String::new());
    registry.register(
        "tool_calls",
        "Tool calls, with those that were refused",
        METRICS.calls.clone(),
    );
    registry.register(
        "tool_errors",
        "Tool calls that failed or were refused",
        METRICS.errors.clone(),
    );
    registry.register_with_unit(
        "tool_duration",
        "How long tool calls took",
        Unit::Seconds,
        METRICS.durations.clone(),
    );
    registry.register(
        "worker_restarts",
        "Workers that took the place of a failed one",
        METRICS.restarts.clone(),
    );
    encode(&mut text, &registry).expect("a string takes any text");
    text
}
