//! Small parts that the other crates of zmcp share. Nothing here knows about MCP.

pub mod hosts;
pub mod limits;
pub mod lines;
pub mod net;
pub mod os;
pub mod problem;
pub mod secrets;
pub mod text;
pub mod units;
#[cfg(feature = "web")]
pub mod web;

/// Returns a hash that can serve as a file's name.
pub fn digest(bytes: &[u8]) -> String {
    sha256(bytes)[..32].to_owned()
}

/// In lower-case hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    (hash.as_ref().iter())
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Makes a property test try the same inputs on every run.
#[cfg(any(test, feature = "proptest"))]
pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
