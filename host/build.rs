//! Embeds the plugin API's sources, so that `zmcp new` works without a checkout.
//!
//! A build from a registry has no such sources next to it and embeds nothing. The API is then
//! available from the same registry.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    let mut files = Vec::new();
    if root.join("plugin-api/Cargo.toml").exists() {
        files.extend(["Cargo.lock", "Cargo.toml", "LICENSE"].map(|name| root.join(name)));
        collect(&root.join("plugin-api"), &mut files)?;
        println!("cargo::rerun-if-changed=../plugin-api");
    }
    println!("cargo::rerun-if-changed=build.rs");
    files.sort();
    let entry = |file: &PathBuf| {
        let relative = file.strip_prefix(&root).unwrap_or(file).to_string_lossy();
        format!(
            "({:?}, include_str!({file:?})),",
            relative.replace('\\', "/")
        )
    };
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(
        out.join("sdk.rs"),
        format!("&[{}]", files.iter().map(entry).collect::<String>()),
    )
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && !path.ends_with("target") {
            collect(&path, files)?;
        } else if path
            .extension()
            .is_some_and(|extension| ["h", "rs", "toml"].iter().any(|own| extension == *own))
        {
            files.push(path);
        }
    }
    Ok(())
}
