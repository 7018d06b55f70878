//! Works out how to reach an upstream, including the environment of one that is a child process.

use std::{env, ffi::OsString, path::Path};

use anyhow::{Result, anyhow, ensure};
use zmcp_client::{Options, ResponseTimeout, Target};
use zmcp_config::Endpoint;

use super::Upstream;

/// Counts the zmcp processes above this one, since a config can name zmcp as its own upstream.
const DEPTH: &str = "ZMCP_UPSTREAM_DEPTH";
const MAX_DEPTH: u32 = 3;

impl Upstream {
    pub(super) fn target(&self) -> Result<Target> {
        let (command, own_env) = match self.config.endpoint().map_err(|reason| anyhow!(reason))? {
            Endpoint::Web {
                url,
                headers,
                transport,
            } => {
                return Ok(Target::Url {
                    url,
                    headers,
                    transport,
                    cookies: self.cookies.clone(),
                });
            }
            Endpoint::Program { command, env } => (command, env),
        };
        let depth = env::var(DEPTH)
            .ok()
            .and_then(|depth| depth.parse().ok())
            .unwrap_or(0);
        ensure!(
            depth < MAX_DEPTH,
            "zmcp seems to be its own upstream; give the inner one another `--config`"
        );
        let mut command: Vec<OsString> = command
            .iter()
            .map(|word| {
                if word.starts_with('~') {
                    zmcp_config::expand_tilde(Path::new(word)).into()
                } else {
                    word.into()
                }
            })
            .collect();
        if let Some(program) = command
            .first_mut()
            .filter(|program| Path::new(program).components().count() > 1)
        {
            *program = self.folder.join(&program).into();
        }
        let inherited = zmcp_sandbox::PLAIN_VARIABLES
            .iter()
            .filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let own = own_env
            .iter()
            .map(|(name, value)| (name.into(), value.into()));
        let env = inherited
            .chain(own)
            .chain([(DEPTH.into(), (depth + 1).to_string().into())])
            .collect();
        Ok(Target::Bare {
            command,
            env,
            folder: self.folder.clone(),
        })
    }

    pub(super) fn options(&self, skips_probe: bool) -> Options {
        let usual = Options::new(ResponseTimeout {
            time: self.config.connect_timeout.0,
            setting: Some("its `connect_timeout`"),
        });
        Options {
            name: self.config.client_name.clone().unwrap_or(usual.name),
            version: self.config.client_version.clone().unwrap_or(usual.version),
            skips_probe,
            buffers: Some(self.buffers.clone()),
            ..usual
        }
    }
}
