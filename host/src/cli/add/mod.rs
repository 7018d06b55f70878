//! `zmcp add`.

mod file;
pub mod placing;
pub mod server;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use toml_edit::{Array, Value};
use url::Url;
use zmcp_backends::packages::Package;
use zmcp_client::terminal;
use zmcp_common::hosts::HostPattern;
use zmcp_config::{Config, escape_variables, own_command};

use super::{arguments::Sources, connect::OAuthOptions, say_home};
use crate::{
    authoring::{SourceOptions, is_plain_name},
    install,
};

#[derive(Args)]
pub struct Add {
    /// A script (.py, .js, .mjs, .ts), npm:PACKAGE[@VERSION], pypi:PACKAGE[==VERSION], a compiled
    /// library or its URL, a plugin's folder, a git URL, or a bundled plugin: exec, filestore, hello, knowledge or linkinfo
    #[arg(required_unless_present = "url")]
    source: Option<OsString>,
    /// What to call it, in place of its file's or package's name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    options: SourceOptions,
    /// Build a library for a debugger, and log a backtrace for each panic and crash
    #[arg(long)]
    debug: bool,
    /// Add a file or a folder again at each save, until Ctrl-C
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    sources: Sources,
    /// The arguments for a package's server
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
    #[command(flatten)]
    grants: Grants,
    /// Add the server at this URL
    #[arg(long, value_parser = zmcp_config::web_url, requires = "name", help_heading = "A remote server")]
    #[arg(conflicts_with_all = ["source", "SourceOptions", "debug", "watch", "arguments", "Grants"])]
    url: Option<Url>,
    /// Send this with each request, as in 'Authorization: Bearer TOKEN'; repeatable
    #[arg(
        long = "header",
        short = 'H',
        value_name = "NAME: VALUE",
        requires = "url"
    )]
    #[arg(help_heading = "A remote server")]
    headers: Vec<String>,
    #[command(flatten, next_help_heading = "A remote server")]
    oauth: OAuthOptions,
}

#[derive(Args)]
#[command(next_help_heading = "What it may use")]
struct Grants {
    /// Let it read this file or folder; repeatable
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let it read and change this file or folder; repeatable
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Let it reach this host, or with `true` every host; repeatable
    #[arg(long, value_name = "HOST")]
    network: Vec<String>,
    /// Give it this variable or stored secret; repeatable
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Let its packages run code while they are installed, outside the sandbox
    #[arg(long)]
    allow_scripts: bool,
}

pub fn run(add: Add) -> Result<ExitCode> {
    let overrides = add.sources.clone().into_overrides();
    let config = Config::load(&overrides)?;
    say_home(&config.places.home)?;
    for (file, other) in install::entries_with_another_home(&config.places.home) {
        let (file, other, zmcp) = (file.display(), other.display(), own_command());
        terminal::print_to_stderr(&format!(
            "warning: {file} starts zmcp with the home {other}, so that client will not see this plugin; `{zmcp} install` points it here"
        ));
    }
    if let Some(name) = &add.name {
        ensure!(
            is_plain_name(name),
            "a --name has only A-Z, a-z, 0-9, `_` and `-`"
        );
    }
    // The error does not quote it, since it may be `NAME=value`.
    ensure!(
        add.grants
            .env
            .iter()
            .all(|name| super::secret::check_name(name).is_ok()),
        "give --env only a name, and store its value with `{} secret set NAME`",
        own_command()
    );
    let package = (add.source.as_ref()).and_then(|source| Package::parse(source.to_str()?));
    match (package, &add.url) {
        (_, Some(url)) => server::add_remote(&add, url, config, &overrides),
        (Some(package), _) => server::add_package(
            &add,
            &package.map_err(|reason| anyhow!(reason))?,
            config,
            &overrides,
        ),
        (None, None) => file::add(&add, &config, &overrides),
    }
}

impl Grants {
    /// Returns the keys for what is given, except `env`, which a plugin and an upstream write differently.
    fn keys(&self) -> Result<Vec<(&'static str, Value)>> {
        let mut keys = Vec::new();
        for (key, paths) in [("read", &self.read), ("write", &self.write)] {
            let written = |path: &PathBuf| {
                let absolute = zmcp_config::absolute(path)?.into_os_string().into_string();
                let absolute =
                    absolute.map_err(|path| anyhow!("{} is not Unicode", path.display()))?;
                Ok(escape_variables(&absolute).into_owned())
            };
            if !paths.is_empty() {
                keys.push((
                    key,
                    paths.iter().map(written).collect::<Result<Array>>()?.into(),
                ));
            }
        }
        if self.network.iter().any(|host| host == "true") {
            keys.push(("network", true.into()));
        } else if !self.network.is_empty() {
            for host in &self.network {
                host.parse::<HostPattern>()
                    .map_err(|reason| anyhow!("--network {host}: {reason}"))?;
            }
            keys.push(("network", Array::from_iter(&self.network).into()));
        }
        keys.extend(self.allow_scripts.then(|| ("allow_scripts", true.into())));
        Ok(keys)
    }
}
