//! Compiles TypeScript for a version of Node that cannot run it, which is any before 22.7.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

use super::{Environment, Registry, Requirements, runtime::Node, tool};

/// It is plain JavaScript, and keeps each line where it was.
const COMPILER: &str = "sucrase@3.35.0";

const PROGRAM: &str = "const fs = require('fs'), [compiler, input, output] = process.argv.slice(1);
const options = { transforms: ['typescript'], disableESTransforms: true };
try { fs.writeFileSync(output, require(compiler).transform(fs.readFileSync(input, 'utf8'), options).code); }
catch (error) { console.error(error.message); process.exit(1); }";

/// Returns the compiled file, which is beside `source`. `environments` is the script's own folder of those.
pub async fn compile(source: &Path, node: &Node, environments: &Path) -> Result<PathBuf> {
    let wanted = Requirements {
        registry: Registry::Npm,
        packages: vec![COMPILER.to_owned()],
        python: None,
        installer: Default::default(),
        server: None,
    };
    // It runs outside the sandbox, so it must not share a folder with packages that a script chose.
    let root = environments.with_file_name(".typescript");
    let compiler = Environment::ensure(&root, &wanted, || ()).await;
    let compiler = compiler.context(
        "this Node cannot run TypeScript, and a compiler cannot be installed; upgrade to Node 22",
    )?;
    let output = source.with_extension("mjs");
    let mut command = Command::new(&node.executable);
    command.args(["-e", PROGRAM]).current_dir(compiler.files());
    (command.arg(compiler.files().join("node_modules/sucrase"))).args([source, &output]);
    tool::run(command)
        .await
        .context("it is not valid TypeScript")?;
    Ok(output)
}
