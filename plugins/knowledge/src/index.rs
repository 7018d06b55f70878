//! The on-disk search index. It is only a cache, and several processes may share it.
//!
//! The manifest, which lists the indexed files, is stored in each commit's payload, so it always
//! matches the contents of the index.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tantivy::{
    IndexReader, IndexWriter, ReloadPolicy, Searcher, TantivyDocument, Term,
    collector::{Count, TopDocs},
    directory::MmapDirectory,
    query::{BooleanQuery, BoostQuery, PhraseQuery, Query},
    schema::{
        Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value,
    },
    tokenizer::Language,
};

use crate::{budget, documents::FileStamp, extract::ExtractedText, words::WordTokenizer};

/// Increase this whenever a change would split a file into different passages or words, so that
/// existing indexes are not reused.
pub const FORMAT_VERSION: u32 = 1;
const PASSAGE_TOKENS: usize = 250;
const MAX_QUERY_WORDS: usize = 256;
const WRITER_MEMORY: usize = 64 << 20;
/// An index that has not been used for this long is deleted. It contains the documents' text, which
/// should not be kept for roots that are no longer in use.
const UNUSED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The searchable fields. Each indexes the same text with the stemmer for one language.
const STEMMED_FIELDS: [(&str, Language); 2] =
    [("english", Language::English), ("german", Language::German)];

/// The files in the index, by path.
pub type Manifest = HashMap<String, IndexedFile>;

/// Returns whether the index has the current version of the file.
pub fn is_current(manifest: &Manifest, path: &str, stamp: &FileStamp) -> bool {
    manifest
        .get(path)
        .is_some_and(|indexed| indexed.stamp == *stamp)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct IndexedFile {
    pub stamp: FileStamp,
    /// The reason that the file was skipped or only partly indexed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// A read-only view of the index at one commit.
#[derive(Clone)]
pub struct Snapshot {
    pub manifest: Manifest,
    searcher: Searcher,
    version: (SystemTime, u64),
}

pub struct Passage {
    pub path: String,
    pub place: Option<String>,
    pub text: String,
}

/// Updates the index. A file lock ensures that only one process has a `Writer` at a time.
pub struct Writer {
    pub manifest: Manifest,
    writer: IndexWriter,
    _lock: File,
}

impl Snapshot {
    /// Opens the latest commit, or returns `cached` if nothing has been committed since it was
    /// opened. Fails if the index is missing or damaged.
    pub fn open(folder: &Path, cached: Option<Arc<Self>>) -> Result<Arc<Self>> {
        lock_file(folder)?.set_modified(SystemTime::now())?;
        let metadata = folder.join("meta.json").metadata()?;
        let version = (metadata.modified()?, metadata.len());
        if let Some(cached) = cached.filter(|cached| cached.version == version) {
            return Ok(cached);
        }
        let index = tantivy::Index::open_in_dir(folder)?;
        // Read the manifest before opening the reader. If another process commits in between, the
        // passages are then newer than the manifest, never older.
        let manifest = read_manifest(&index)?;
        let reader: IndexReader = index
            .reader_builder()
            .reload_policy(ReloadPolicy::Manual)
            .try_into()?;
        Ok(Arc::new(Self {
            manifest,
            searcher: reader.searcher(),
            version,
        }))
    }

    /// Returns the best matching passages, and the total number of matches. The query is plain
    /// text, with no operators or special characters.
    pub fn search(&self, query: &str, skip: usize, limit: usize) -> Result<(Vec<Passage>, usize)> {
        let mut parts: Vec<Box<dyn Query>> = Vec::new();
        for (name, language) in STEMMED_FIELDS {
            let (field, mut terms) = (field(name), Vec::new());
            WordTokenizer::ForQueries
                .stemmed(language)
                .token_stream(budget::prefix_within(query, 4096))
                .process(&mut |token| {
                    terms.push((token.position, Term::from_field_text(field, &token.text)))
                });
            terms.truncate(MAX_QUERY_WORDS);
            parts.push(Box::new(BooleanQuery::new_multiterms_query(
                terms.iter().map(|(_, term)| term.clone()).collect(),
            )));
            // Rank a passage higher if it has the query as an exact phrase.
            if terms.len() > 1 && language == Language::English {
                parts.push(Box::new(BoostQuery::new(
                    Box::new(PhraseQuery::new_with_offset(terms)),
                    2.0,
                )));
            }
        }
        let (best, count) = self.searcher.search(
            &BooleanQuery::union(parts),
            &(
                TopDocs::with_limit(limit).and_offset(skip).order_by_score(),
                Count,
            ),
        )?;
        let passage = |(_, address)| {
            let stored: TantivyDocument = self.searcher.doc(address)?;
            let get = |name| {
                stored
                    .get_first(field(name))
                    .and_then(|value| value.as_str())
                    .map(str::to_owned)
            };
            Ok(Passage {
                path: get("path").unwrap_or_default(),
                place: get("place"),
                text: get("text").unwrap_or_default(),
            })
        };
        Ok((best.into_iter().map(passage).collect::<Result<_>>()?, count))
    }
}

impl Writer {
    /// Opens the index for writing, and blocks while another process is writing to it. A damaged
    /// index is deleted and recreated empty.
    pub fn open(folder: &Path) -> Result<Self> {
        let lock = lock_file(folder)?;
        lock.lock()?;
        remove_unused_indexes(folder);
        let open = || {
            fs::create_dir_all(folder)?;
            let index = tantivy::Index::open_or_create(MmapDirectory::open(folder)?, schema())?;
            // Opening a snapshot also checks that the index can be read.
            let manifest = Arc::unwrap_or_clone(Snapshot::open(folder, None)?).manifest;
            STEMMED_FIELDS.iter().for_each(|&(name, language)| {
                index
                    .tokenizers()
                    .register(name, WordTokenizer::ForDocuments.stemmed(language))
            });
            anyhow::Ok((manifest, index.writer_with_num_threads(1, WRITER_MEMORY)?))
        };
        let (manifest, writer) = open().or_else(|_| {
            fs::remove_dir_all(folder)?;
            open()
        })?;
        Ok(Self {
            manifest,
            writer,
            _lock: lock,
        })
    }

    pub fn remove(&mut self, path: &str) {
        if self.manifest.remove(path).is_some() {
            self.writer
                .delete_term(Term::from_field_text(field("path"), path));
        }
    }

    pub fn add(
        &mut self,
        path: &str,
        stamp: FileStamp,
        text: Result<ExtractedText, String>,
    ) -> Result<()> {
        self.remove(path);
        let (problem, sections) = match text {
            Ok(text) => (text.damage_notice(), text.sections),
            Err(reason) => (Some(reason), Vec::new()),
        };
        let name = Path::new(path).file_stem().and_then(|stem| stem.to_str());
        for section in &sections {
            for chunk in budget::chunks(section.text.trim(), PASSAGE_TOKENS)
                .map(str::trim)
                .filter(|chunk| !chunk.is_empty())
            {
                let mut passage = TantivyDocument::new();
                passage.add_text(field("path"), path);
                passage.add_text(field("text"), chunk);
                section
                    .place
                    .iter()
                    .for_each(|place| passage.add_text(field("place"), place.to_string()));
                let heading = section
                    .place
                    .as_ref()
                    .and_then(|place| place.title())
                    .map(|words| budget::prefix_within(words, 30));
                for words in [Some(chunk), heading, name].into_iter().flatten() {
                    STEMMED_FIELDS
                        .iter()
                        .for_each(|(stemmed, _)| passage.add_text(field(stemmed), words));
                }
                self.writer.add_document(passage)?;
            }
        }
        self.manifest
            .insert(path.to_owned(), IndexedFile { stamp, problem });
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(&serde_json::to_string(&self.manifest)?);
        Ok(commit.commit().map(drop)?)
    }

    pub fn close(self) -> Result<()> {
        Ok(self.writer.wait_merging_threads()?)
    }
}

/// Invalidates the index, so that the next writer rebuilds it from scratch.
pub fn discard(folder: &Path) {
    let _ = fs::remove_file(folder.join("meta.json"));
}

fn schema() -> Schema {
    let mut schema = Schema::builder();
    schema.add_text_field("path", STRING | STORED);
    schema.add_text_field("place", STORED);
    schema.add_text_field("text", STORED);
    for ((name, _), recorded) in STEMMED_FIELDS.into_iter().zip([
        IndexRecordOption::WithFreqsAndPositions,
        IndexRecordOption::WithFreqs,
    ]) {
        schema.add_text_field(
            name,
            TextOptions::default().set_indexing_options(
                TextFieldIndexing::default()
                    .set_tokenizer(name)
                    .set_index_option(recorded),
            ),
        );
    }
    schema.build()
}

fn field(name: &str) -> Field {
    static SCHEMA: std::sync::LazyLock<Schema> = std::sync::LazyLock::new(schema);
    SCHEMA.get_field(name).expect("a field of the schema")
}

fn read_manifest(index: &tantivy::Index) -> Result<Manifest> {
    Ok(serde_json::from_str(
        index.load_metas()?.payload.as_deref().unwrap_or("{}"),
    )?)
}

/// Opens the index's lock file, whose modification time records when the index was last used.
fn lock_file(folder: &Path) -> std::io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(folder.with_extension("lock"))
}

/// Deletes the indexes next to `folder` that have not been used for [`UNUSED_LIFETIME`].
fn remove_unused_indexes(folder: &Path) {
    let is_unused = |lock: &PathBuf| {
        lock.metadata()
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|used| used.elapsed().is_ok_and(|age| age > UNUSED_LIFETIME))
    };
    let all = folder
        .parent()
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    for lock in all
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "lock")
        })
        .filter(is_unused)
    {
        let _ = (
            fs::remove_dir_all(lock.with_extension("")),
            fs::remove_file(lock),
        );
    }
}
