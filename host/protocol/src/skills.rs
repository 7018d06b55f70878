//! The skills extension.

use serde::Serialize;
use serde_json::{Map, Value};
use zmcp_common::units::Size;

pub const EXTENSION: &str = "io.modelcontextprotocol/skills";
pub const SCHEME: &str = "skill://";
/// The file that makes a folder a skill.
pub const INSTRUCTIONS: &str = "SKILL.md";
pub const DIRECTORY_TYPE: &str = "inode/directory";

/// The most that every client accepts in one skill.
pub const MAX_FILES: usize = 512;
pub const MAX_SIZE: Size = Size::mebibytes(16);

/// An entry of `skills/list`.
#[derive(Debug, Serialize)]
pub struct SkillSpec {
    /// That of its `SKILL.md`.
    pub uri: String,
    pub frontmatter: Map<String, Value>,
    pub resources: Vec<SkillFile>,
}

#[derive(Debug, Serialize)]
pub struct SkillFile {
    pub uri: String,
    pub digest: String,
    pub size: u64,
}
