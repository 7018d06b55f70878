//! Script plugins: a Python, JavaScript or TypeScript file that is an MCP server.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use zmcp_common::{os, text, units::Size};
use zmcp_config::{Config, ScriptHeader};
use zmcp_pipeline::Offer;
use zmcp_plugin_api::Needs;

use crate::{
    mcp_server::{Definition, Listing, ListingCache, McpServer},
    plugins::{Build, Candidate, Language, Loaded, Plugin},
    process::Workers,
};

/// Large enough for a server that was bundled with its packages. The text is kept in memory, so that
/// the last good version can be started again after its file has changed.
const MAX_SIZE: Size = Size::mebibytes(32);

/// One version of a script's file.
#[derive(PartialEq)]
pub struct Script {
    pub name: String,
    pub path: PathBuf,
    pub language: Language,
    pub text: String,
    pub header: ScriptHeader,
}

struct ScriptBuild {
    script: Arc<Script>,
    listing: Arc<Listing>,
}

impl Script {
    /// Blocks.
    fn read(name: &str, language: Language, path: &Path) -> Result<Arc<Self>, String> {
        let bytes = File::open(path).and_then(|file| text::read_at_most(file, MAX_SIZE.bytes()));
        let bytes = bytes.map_err(|error| format!("cannot read it: {error}"))?;
        let bytes = bytes.ok_or_else(|| format!("it is larger than {MAX_SIZE}"))?;
        let text = text::decode_lines(&bytes).ok_or(text::NOT_TEXT)?;
        let comment = if language == Language::Python {
            "#"
        } else {
            "//"
        };
        let header = ScriptHeader::parse(&text, comment)
            .map_err(|flaw| format!("line {}: {}", flaw.line.unwrap_or(1), flaw.message))?;
        Ok(Arc::new(Self {
            name: name.to_owned(),
            path: path.to_owned(),
            language,
            text,
            header,
        }))
    }
}

impl Build for ScriptBuild {
    fn offer(&self) -> Arc<Offer> {
        Arc::new(self.listing.offer(None))
    }

    fn plugin(
        self: Arc<Self>,
        config: &Config,
        workers: &Workers,
    ) -> Result<Arc<dyn Plugin>, String> {
        let definition = Definition::of_script(self.script.clone(), config);
        Ok(McpServer::new(
            definition,
            Some(self.listing.clone()),
            workers,
        ))
    }
}

/// Loads a script without running it. Returns `None` if it has to be run. Blocks.
pub fn load_from_cache(
    source: &Candidate,
    language: Language,
    config: &Config,
    _: &Workers,
) -> Option<Loaded> {
    let script = match Script::read(&source.name, language, &source.path) {
        Ok(script) => script,
        Err(reason) => return Some(Err(reason)),
    };
    let (listing, _) = Definition::of_script(script.clone(), config).cache.read()?;
    Some(Ok(Arc::new(ScriptBuild { script, listing })))
}

/// Installs a script's packages, and runs it until it has given its lists.
pub async fn load(
    source: &Candidate,
    language: Language,
    config: &Config,
    workers: &Workers,
) -> Loaded {
    let (source, own_config) = (source.clone(), config.clone());
    let read = move || {
        let script = Script::read(&source.name, language, &source.path)?;
        Ok::<_, String>((script.clone(), Definition::of_script(script, &own_config)))
    };
    let (script, definition) = os::blocking(read).await?;
    let listing = list(definition, workers).await?;
    Ok(Arc::new(ScriptBuild { script, listing }))
}

/// Returns what a script's header asks for. Blocks.
pub fn needs(name: &str, language: Language, path: &Path) -> Result<Needs, String> {
    Ok(Script::read(name, language, path)?.header.needs())
}

/// Installs a script's packages, and checks that it starts. The error gives the reason and its fix.
pub async fn verify(
    name: &str,
    language: Language,
    path: &Path,
    config: &Config,
    workers: &Workers,
) -> Result<(), String> {
    let definition = Definition::of_script(Script::read(name, language, path)?, config);
    list(definition, workers).await.map(drop)
}

async fn list(definition: Definition, workers: &Workers) -> Result<Arc<Listing>, String> {
    let listed = McpServer::list_once(definition, workers).await;
    listed.map_err(|reason| match reason.contains("exited with status 0") {
        true => {
            reason + "\nA script must go on to serve over stdio, as with FastMCP's `server.run()`."
        }
        false => reason,
    })
}

/// Returns what any version of a script last offered. This is for one that is disabled, and so must
/// not be run. Blocks.
pub fn last_offer(source: &Candidate, config: &Config) -> Option<Arc<Offer>> {
    let cache = ListingCache::new(config, "plugin", &source.name, "");
    Some(Arc::new(cache.read_any_version()?.offer(None)))
}
