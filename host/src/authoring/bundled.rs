//! The plugins that come with zmcp: prebuilt in `bundled/` beside the program, or as crates in a checkout.

use std::{
    collections::BTreeMap,
    env::{
        self,
        consts::{DLL_PREFIX, DLL_SUFFIX},
    },
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use zmcp_common::{
    digest,
    os::{self, Fingerprint},
};
use zmcp_config::Places;

use super::place::stage_copy;
use crate::install::replace::{Backup, read_if_present, replace};

pub const NAMES: [&str; 5] = ["exec", "filestore", "hello", "knowledge", "linkinfo"];

/// The file in a plugin folder that holds a [`Receipt`] for each starter, by name.
const RECEIPTS: &str = ".starters.json";

/// Remembers a starter plugin, so that one which the user has removed or replaced is left that way.
#[derive(Serialize, Deserialize)]
struct Receipt {
    /// The package's library, when it was last looked at.
    source: Fingerprint,
    /// The digest of the library that was last put in.
    installed: Option<String>,
}

/// Returns the plugin's library if the package has it, or else its crate.
pub fn find(name: &str) -> Result<PathBuf> {
    let folder = program_folder()?;
    let library = folder.join("bundled").join(library_file(name));
    // A checkout's program is in `target/release`.
    let checkout = folder.ancestors().nth(2).unwrap_or(&folder);
    let own_crate = checkout.join("plugins").join(name);
    if library.is_file() {
        Ok(library)
    } else if own_crate.join("Cargo.toml").is_file() && checkout.join("zmcp.sh").is_file() {
        Ok(own_crate)
    } else {
        bail!(
            "this zmcp was installed without its bundled plugins; build `{name}` with `zmcp add URL --package {name}`, where URL is zmcp's git repository"
        )
    }
}

/// Whether a library with this checksum is one that came with this zmcp, or that its checkout has built.
pub fn has(name: &str, sha256: &str) -> bool {
    let is_in = |folder: &Path| {
        fs::read(folder.join(library_file(name)))
            .is_ok_and(|own| zmcp_common::sha256(&own) == sha256)
    };
    NAMES.contains(&name)
        && program_folder().is_ok_and(|folder| is_in(&folder.join("bundled")) || is_in(&folder))
}

/// Puts the plugins that the package lists in `bundled/starters` into the home, and keeps them at the
/// package's version.
pub fn put_in_starters() -> Result<()> {
    let bundled = program_folder()?.join("bundled");
    let Ok(names) = fs::read_to_string(bundled.join("starters")) else {
        return Ok(());
    };
    let plugins = Places::find()?.home.join("plugins");
    let file = plugins.join(RECEIPTS);
    let before = read_if_present(&file)?;
    let mut receipts: BTreeMap<String, Receipt> =
        serde_json::from_slice(before.as_deref().unwrap_or(b"{}"))
            .with_context(|| format!("{} is damaged; remove it", file.display()))?;
    for name in names.split_whitespace() {
        let library = library_file(name);
        let earlier = receipts.remove(name);
        let receipt = put_in(&bundled.join(&library), &plugins.join(&library), earlier);
        let receipt =
            receipt.with_context(|| format!("cannot put `{name}` in {}", plugins.display()))?;
        receipts.insert(name.to_owned(), receipt);
    }
    // If another zmcp has written it meanwhile, that has done the same.
    replace(
        &file,
        before.as_deref(),
        &serde_json::to_vec(&receipts)?,
        Backup::None,
    )?;
    Ok(())
}

fn put_in(library: &Path, destination: &Path, earlier: Option<Receipt>) -> Result<Receipt> {
    let source = Fingerprint::of(&library.metadata()?);
    let put_in_earlier = match earlier {
        Some(receipt) if receipt.source == source => return Ok(receipt),
        earlier => earlier.map(|receipt| receipt.installed),
    };
    let (new, present) = (
        Some(digest(&fs::read(library)?)),
        read_if_present(destination)?.map(|bytes| digest(&bytes)),
    );
    let is_untouched = match &put_in_earlier {
        Some(installed) => present.is_some() && present == *installed,
        None => present.is_none(),
    };
    if is_untouched && present != new {
        stage_copy(library, destination)?.persist(destination)?;
    }
    let installed = match is_untouched || present == new {
        true => new,
        false => put_in_earlier.flatten(),
    };
    Ok(Receipt { source, installed })
}

fn program_folder() -> Result<PathBuf> {
    Ok(os::real_path(&env::current_exe()?).with_file_name(""))
}

pub(super) fn library_file(name: &str) -> String {
    format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")
}
