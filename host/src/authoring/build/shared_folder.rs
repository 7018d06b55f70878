//! The folder in which all plugin crates are built, so that their dependencies are compiled only once.
//!
//! cargo tells two local packages apart only by their names, versions and places within their workspaces, and
//! takes a package for built if its files are older than the build. In a shared folder, one project could so
//! get another's code. This folder therefore records which package each of its local files was built from.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use zmcp_common::os;

use crate::authoring::sdk;

pub const VARIABLE: &str = "CARGO_BUILD_BUILD_DIR";
const OWNERS: &str = "owners.json";

pub struct SharedFolder {
    pub path: PathBuf,
    /// The id of the package that each file was last built from, by the file's name. An id has the package's path.
    owners: BTreeMap<String, String>,
    _lock: File,
}

impl SharedFolder {
    /// Waits for any other build in it. Returns `None` if the user has chosen a folder, or this one cannot be used.
    pub fn open(cache: &Path) -> Option<Self> {
        let path = cache.join("build");
        let is_chosen = [VARIABLE, "CARGO_TARGET_DIR"]
            .iter()
            .any(|name| env::var_os(name).is_some());
        // cargo reads braces in this path as a template.
        if is_chosen || path.to_string_lossy().contains(['{', '}']) || os::is_mounted_noexec(cache)
        {
            return None;
        }
        os::create_private_dir(&path).ok()?;
        let lock = os::folder_lock(&path).ok()?;
        lock.lock().ok()?;
        // The record is missing from here until it is saved, so an interrupted build leaves nothing trusted.
        let record = fs::read(path.join(OWNERS)).unwrap_or_default();
        let _ = fs::remove_file(path.join(OWNERS));
        Some(Self {
            owners: serde_json::from_slice(&record).unwrap_or_default(),
            path,
            _lock: lock,
        })
    }

    /// Takes note of cargo's messages about one build. Returns the packages that cargo took for built, although
    /// their files came from another project.
    pub fn misattributed(&mut self, messages: &[Value]) -> Vec<String> {
        let mut packages = Vec::new();
        for message in messages
            .iter()
            .filter(|message| message["target"]["kind"][0] != "custom-build")
        {
            // The API's version changes with its contents.
            let is_local = |id: &&str| id.starts_with("path+") && !sdk::is_api_package(id);
            let (Some(id), Some(file)) = (
                message["package_id"].as_str().filter(is_local),
                message["filenames"][0].as_str(),
            ) else {
                continue;
            };
            let name = Path::new(file)
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            if message["fresh"] != true {
                self.owners.insert(name, id.to_owned());
            } else if self.owners.get(&name).is_none_or(|owner| owner != id) {
                packages.push(id.to_owned());
            }
        }
        packages
    }

    pub fn save(self) -> io::Result<()> {
        fs::write(self.path.join(OWNERS), serde_json::to_vec(&self.owners)?)
    }
}
