//! Tells what one version of a plugin may do that another may not.

use std::path::{Component, Path};

use zmcp_common::os;
use zmcp_config::NetworkGrant;
use zmcp_plugin_api::wire::Access;

use super::Grants;

impl Grants {
    /// Returns a phrase for each access that `earlier` lacks, such as "read /etc". Blocks.
    pub fn beyond(&self, earlier: Option<&Self>) -> Vec<String> {
        let mut added = Vec::new();
        for (access, verb) in [(Access::Read, "read"), (Access::Write, "change")] {
            let earlier_paths = earlier.iter().flat_map(|earlier| {
                earlier
                    .granted(access)
                    .chain(earlier.granted(Access::Write))
            });
            let earlier_paths = Vec::from_iter(earlier_paths.chain(self.data_dir.as_deref()));
            let had = |path: &&Path| earlier_paths.iter().any(|had| is_within(path, had));
            let paths = self.granted(access).filter(|path| !had(path));
            added.extend(paths.map(|path| format!("{verb} {}", path.display())));
        }
        let no_network = false.into();
        match (
            &self.network,
            earlier.map_or(&no_network, |earlier| &earlier.network),
        ) {
            (_, NetworkGrant::Any) => {}
            (NetworkGrant::Any, _) => {
                added.push("reach every host, and this machine's own services".to_owned())
            }
            (NetworkGrant::Hosts(hosts), NetworkGrant::Hosts(had)) => {
                let hosts = hosts.0.iter().filter(|host| !had.0.contains(host));
                added.extend(hosts.map(|host| format!("reach {host}")));
            }
        }
        let had = earlier.map(Self::variable_names).unwrap_or_default();
        let variables = self
            .variable_names()
            .into_iter()
            .filter(|name| *name != "PATH" && !had.contains(name));
        added.extend(variables.map(|name| format!("read the variable or secret {name}")));
        if self.programs && !earlier.is_some_and(|earlier| earlier.programs) {
            added.push("start programs".to_owned());
        }
        match (
            earlier.is_some_and(|earlier| earlier.runs_untrusted_code),
            self.runs_untrusted_code,
        ) {
            (false, true) => added.push("run code that a model has written".to_owned()),
            (true, false) => {
                added.push("run outside the stricter sandbox for untrusted code".to_owned())
            }
            _ => {}
        }
        added
    }
}

fn is_within(path: &Path, folder: &Path) -> bool {
    let real = os::real_path(path);
    // After a folder that does not exist yet, `..` stays unresolved, and may lead anywhere.
    let is_resolved = real.components().all(|step| step != Component::ParentDir);
    path == folder || is_resolved && real.starts_with(os::real_path(folder))
}
