//! Reads a skill's files, and makes the skill of them.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value};
use zmcp_common::{
    problem::{Flaw, Problem},
    secrets::Secrets,
    sha256,
    units::Size,
};
use zmcp_pipeline::{Deadline, Offer, Profile};
use zmcp_protocol::{
    file_uri,
    skills::{self, MAX_FILES, MAX_SIZE, SkillFile, SkillSpec},
};

use super::Skill;
use crate::{
    prompt_files::{self, PromptFile},
    resource_files::{Contents, ReadError, ResourceFile},
};

/// What every file of a skill must keep to.
#[derive(Default, PartialEq)]
pub struct Rules {
    pub max_size: usize,
    pub secrets: Secrets,
}

/// A file, with the digest and the size of what a client gets when it reads that.
pub struct HashedFile {
    pub file: ResourceFile,
    digest: String,
    size: u64,
    /// Set for a `SKILL.md`, which is served from here.
    pub text: Option<String>,
}

/// A skill that has no URI yet, since that depends on the other skills' names.
pub struct Unplaced {
    /// Relative to the skill folder, as are the files' own paths.
    pub folder: PathBuf,
    pub instructions: Arc<HashedFile>,
    pub files: Vec<Arc<HashedFile>>,
    pub front_matter: Map<String, Value>,
    pub warning: Option<Flaw>,
}

/// Fails if a skill is larger than clients have to accept. It reads no file.
pub fn check_size(files: &[&ResourceFile]) -> Result<(), Flaw> {
    let size: u64 = files.iter().map(|file| file.size()).sum();
    let excess = if files.len() > MAX_FILES {
        format!(
            "{} files, and clients take at most {MAX_FILES}",
            files.len()
        )
    } else if size > MAX_SIZE.0 {
        format!("{size} bytes in its files, and clients take at most {MAX_SIZE}")
    } else {
        return Ok(());
    };
    let message =
        format!("this skill has {excess}; name those that it does not need in an .ignore file");
    Err(Flaw::new(1, message))
}

impl HashedFile {
    /// Blocks.
    pub fn read(file: &ResourceFile, rules: &Rules) -> Result<Self, Problem> {
        let problem =
            |reason: String| Problem::new(file.path(), format!("its skill is skipped: {reason}"));
        let contents = file.read(rules.max_size).map_err(|error| {
            problem(match error {
                ReadError::TooLarge => format!(
                    "it {}",
                    Size(rules.max_size as u64).exceeded("resource_size")
                ),
                ReadError::NotFound => "it has just been removed".to_owned(),
                ReadError::Failed(error) => format!("cannot read it: {error}"),
            })
        })?;
        let is_instructions = prompt_files::is_skill(file.relative());
        let (bytes, text) = match &contents {
            // Clients look for the front matter on the first line.
            Contents::Text(text) if is_instructions => (text.trim_start().as_bytes(), Some(text)),
            Contents::Text(text) => (text.as_bytes(), Some(text)),
            Contents::Bytes(bytes) => (&bytes[..], None),
        };
        if text.is_some_and(|text| matches!(rules.secrets.hide(text), Cow::Owned(_))) {
            return Err(problem(
                "it holds a secret, and a client refuses a file in which zmcp has hidden one; remove that".to_owned(),
            ));
        }
        Ok(Self {
            file: file.clone(),
            digest: format!("sha256:{}", sha256(bytes)),
            size: bytes.len() as u64,
            text: text.filter(|_| is_instructions).cloned(),
        })
    }
}

impl Unplaced {
    pub fn new(instructions: Arc<HashedFile>, files: Vec<Arc<HashedFile>>) -> Result<Self, Flaw> {
        let text = instructions.text.as_deref();
        let text = text.ok_or_else(|| Flaw::new(None, zmcp_common::text::NOT_TEXT))?;
        let (front_matter, warning) = read_front_matter(text)?;
        Ok(Self {
            folder: instructions.file.relative().with_file_name(""),
            instructions,
            files,
            front_matter,
            warning,
        })
    }

    pub fn name(&self) -> &str {
        self.front_matter["name"].as_str().unwrap_or_default()
    }

    /// `address` is the skill's name, after any folders that tell it from its namesakes.
    pub fn place(&self, address: &[String], prompt_name: String) -> Skill {
        let base = file_uri::joined(skills::SCHEME, address.iter().map(AsRef::as_ref));
        let uri_of = |hashed: &Arc<HashedFile>| match Arc::ptr_eq(hashed, &self.instructions) {
            // Clients expect this spelling, whatever the file's own.
            true => format!("{base}/{}", skills::INSTRUCTIONS),
            false => file_uri::joined(&format!("{base}/"), self.path_within(hashed).iter()),
        };
        let files = BTreeMap::from_iter(self.files.iter().map(|hashed| (uri_of(hashed), hashed)));
        let spec = SkillSpec {
            uri: uri_of(&self.instructions),
            frontmatter: self.front_matter.clone(),
            resources: Vec::from_iter(files.iter().map(|(uri, hashed)| SkillFile {
                uri: uri.clone(),
                digest: hashed.digest.clone(),
                size: hashed.size,
            })),
        };
        let resources = files.iter().map(|(uri, hashed)| {
            let mut resource = hashed.file.spec(uri);
            resource.size = Some(hashed.size);
            if *uri == spec.uri {
                resource.about.name = self.name().to_owned();
                resource.about.description =
                    self.front_matter["description"].as_str().map(str::to_owned);
            } else {
                resource.about.name = hashed.file.file_name();
            }
            Ok(resource)
        });
        let file = self.instructions.file.path();
        let prompt = self.prompt(&base).map(|prompt| prompt.named(prompt_name));
        let warning = match &prompt {
            Ok(prompt) => prompt.warning(),
            Err(flaw) => {
                let message = format!("this skill is not served as a prompt: {}", flaw.message);
                Some(Flaw::warning(flaw.line, message).in_file(&file))
            }
        };
        let own_warning = self.warning.clone().map(|flaw| flaw.in_file(&file));
        Skill {
            offer: Arc::new(Offer {
                prompts: prompt
                    .iter()
                    .map(|prompt| Ok(prompt.spec.clone()))
                    .collect(),
                resources: resources.collect(),
                skill: Some(Arc::new(spec)),
                problems: own_warning.into_iter().chain(warning).collect(),
                ..Offer::default()
            }),
            profile: Profile {
                file,
                deadline: Deadline::None,
                ..Profile::default()
            },
            files: files
                .into_iter()
                .map(|(uri, hashed)| (uri, hashed.clone()))
                .collect(),
            prompt: prompt.ok(),
        }
    }

    fn prompt(&self, base: &str) -> Result<Arc<PromptFile>, Flaw> {
        let mut text = self.instructions.text.clone().unwrap_or_default();
        if self.files.len() > 1 {
            text.truncate(text.trim_end().len());
            text += &format!(
                "\n\nThis skill's other files are MCP resources. Its `PATH` has the URI `{base}/PATH`."
            );
        }
        let file = &self.instructions.file;
        prompt_files::parse_file(file.root(), file.relative(), text.as_bytes()).map(Arc::new)
    }

    fn path_within<'a>(&self, hashed: &'a HashedFile) -> &'a Path {
        let relative = hashed.file.relative();
        relative.strip_prefix(&self.folder).unwrap_or(relative)
    }
}

#[cfg(feature = "markdown-prompts")]
use super::front_matter::parse as read_front_matter;

#[cfg(not(feature = "markdown-prompts"))]
fn read_front_matter(_: &str) -> Result<(Map<String, Value>, Option<Flaw>), Flaw> {
    Err(Flaw::new(None, prompt_files::NEEDS_MARKDOWN))
}
