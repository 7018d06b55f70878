//! Writes a new plugin crate.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

/// The plugin API's files, by their paths in this repository. See `build.rs`.
const SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

/// Short enough to remain a valid tool name after any client adds its prefix.
const LONGEST_NAME: usize = 40;

/// Names that neither a function nor the new crate can have: Rust's keywords, and the crates that
/// it is built with.
const RESERVED_NAMES: &str = "abstract as async await become box break const continue crate do \
    dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut \
    override priv pub ref return self static struct super trait true try type typeof unsafe \
    unsized use virtual where while yield alloc core std test base64 libc quote schemars serde \
    serde_json syn zmcp_plugin_api";

/// Creates the crate in `folder`, and returns the library's name.
pub fn create(folder: &Path) -> Result<String> {
    let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git"))
    });
    ensure!(
        is_free,
        "{} exists and is not an empty folder; choose another name",
        folder.display()
    );
    let library = library_name(
        &zmcp_common::os::real_path(folder)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
    );
    let dependency = if SDK.is_empty() {
        concat!('"', env!("CARGO_PKG_VERSION"), '"')
    } else {
        r#"{ path = "sdk/plugin-api" }"#
    };
    let manifest = include_str!("template/manifest.toml")
        .replace("DEPENDENCY", dependency)
        .replace("PACKAGE", &library.replace('_', "-"));
    let own = [
        ("Cargo.toml".to_owned(), manifest),
        (
            "src/lib.rs".to_owned(),
            include_str!("template/lib.rs.txt").replace("LIBRARY", &library),
        ),
        (".gitignore".to_owned(), "/target\n".to_owned()),
    ];
    let sdk = SDK.iter().map(|&(path, text)| {
        (
            format!("sdk/{path}"),
            if path == "Cargo.toml" {
                sdk_workspace(text)
            } else {
                text.to_owned()
            },
        )
    });
    for (path, text) in own.into_iter().chain(sdk) {
        let path = folder.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(library)
}

fn library_name(folder: &str) -> String {
    let words: Vec<&str> = folder
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("_").to_lowercase();
    let is_usable = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && RESERVED_NAMES.split_whitespace().all(|taken| taken != name);
    let mut name = if is_usable {
        name
    } else {
        format!("my_{name}")
    };
    name.truncate(LONGEST_NAME);
    name.trim_end_matches('_').to_owned()
}

/// Builds the workspace manifest for the copied SDK. The API's crates inherit only from the
/// `[workspace.*]` tables, so the rest of `manifest` is dropped.
fn sdk_workspace(manifest: &str) -> String {
    let tables = manifest
        .split("\n[")
        .filter(|table| table.starts_with("workspace."));
    tables.fold(
        "# A copy of zmcp's plugin API, which is in no registry.\n[workspace]\nresolver = \"3\"\n"
            .to_owned(),
        |all, table| all + "\n[" + table,
    )
}
