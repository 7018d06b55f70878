//! Writes a new plugin's files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use zmcp_common::os;
use zmcp_plugin_api::__private::C_HEADER;

use super::{sdk, workspace::Workspace};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    C,
    Go,
    Python,
    #[value(name = "typescript")]
    TypeScript,
}

pub struct Created {
    pub name: String,
    /// The file that has its tool, within its folder.
    pub main_file: String,
    /// The manifest of the workspace that it has joined.
    pub workspace: Option<PathBuf>,
}

/// Short enough to remain a valid tool name after any client adds its prefix.
const LONGEST_NAME: usize = 40;

/// Names that neither a function nor the new crate can have: Rust's keywords, and the crates that
/// it is built with.
const RESERVED_NAMES: &str = "abstract as async await become box break const continue crate do \
    dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut \
    override priv pub ref return self static struct super trait true try type typeof unsafe \
    unsized use virtual where while yield alloc core std test base64 libc log quote schemars serde \
    serde_json syn tracing zmcp_plugin_api";

const OWN_WORKSPACE: &str = "
# This lets it build inside zmcp's own workspace. Delete it to make the crate a member of yours.
[workspace]
exclude = [\".zmcp\"]
";

pub fn create(folder: &Path, language: Language) -> Result<Created> {
    let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git"))
    });
    ensure!(
        is_free,
        "{} exists and is not an empty folder; choose another name",
        folder.display()
    );
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let folder = &os::real_path(folder);
    let name = name_for(folder);
    let header = ("zmcp_plugin.h", C_HEADER);
    let files = match language {
        Language::Rust => vec![("src/lib.rs", include_str!("template/lib.rs.txt"))],
        Language::C => vec![("plugin.c", include_str!("template/plugin.c")), header],
        Language::Go => vec![
            ("main.go", include_str!("template/main.go")),
            ("zmcp.go", include_str!("template/zmcp.go")),
            ("go.mod", "module plugins.invalid/PLUGIN_NAME\n\ngo 1.19\n"),
            header,
        ],
        Language::Python => vec![("PLUGIN_NAME.py", include_str!("template/plugin.py"))],
        Language::TypeScript => vec![("PLUGIN_NAME.ts", include_str!("template/plugin.ts"))],
    };
    let named = |text: &str| text.replace("PLUGIN_NAME", &name);
    for (path, text) in &files {
        write(&folder.join(named(path)), &named(text))?;
    }
    Ok(Created {
        main_file: named(files[0].0),
        workspace: match language {
            Language::Rust => make_crate(folder, &name)?,
            _ => None,
        },
        name,
    })
}

/// Returns the manifest of the workspace that the crate has joined, if any.
fn make_crate(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    let (checkout, workspace) = match Workspace::of(folder) {
        Some(workspace) if workspace.root.join("zmcp.sh").is_file() => (OWN_WORKSPACE, None),
        workspace => ("", workspace),
    };
    let root = workspace
        .as_ref()
        .map_or(folder, |own| &own.root)
        .to_owned();
    let manifest = include_str!("template/manifest.toml")
        .replace("DEPENDENCY", &sdk::dependency(folder, &root))
        .replace("PLUGIN_NAME", &name.replace('_', "-"));
    write(&folder.join("Cargo.toml"), &(manifest + checkout))?;
    if !root.join(".gitignore").exists() {
        write(&root.join(".gitignore"), "/target\n")?;
    }
    sdk::write(&root)?;
    sdk::seed_lock_file(&root)?;
    workspace.map(|own| own.add_member(folder)).transpose()
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Returns the name of a plugin that is named after its folder.
pub(super) fn name_for(folder: &Path) -> String {
    let folder = folder.file_name().unwrap_or_default().to_string_lossy();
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
