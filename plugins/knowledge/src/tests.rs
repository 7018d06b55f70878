use std::{fs, io::Cursor, path::PathBuf};

use office_oxide::{DocumentFormat, create::create_from_markdown_to_writer};
use proptest::prelude::*;
use tempfile::TempDir;
use zmcp_plugin_api::{TestPlugin, Value, json};

use crate::budget;

struct Fixture {
    plugin: TestPlugin,
    root: PathBuf,
    _folder: TempDir,
}

impl Fixture {
    fn new(mut settings: Value) -> Self {
        let folder = TempDir::new().unwrap();
        let root = zmcp_plugin_api::files::canonical(folder.path())
            .unwrap()
            .join("root");
        fs::create_dir(&root).unwrap();
        settings["roots"] = json!([root]);
        Self {
            plugin: TestPlugin::load().with_settings(settings),
            root,
            _folder: folder,
        }
    }

    fn with(files: &[(&str, &str)]) -> Self {
        let fixture = Self::new(json!({}));
        files
            .iter()
            .for_each(|(name, text)| fixture.write(name, text));
        fixture
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.root.join(name).parent().unwrap()).unwrap();
        fs::write(self.root.join(name), contents).unwrap();
    }

    fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        Ok(self
            .plugin
            .call(tool, arguments)?
            .as_str()
            .unwrap()
            .to_owned())
    }

    fn search(&self, query: &str) -> String {
        self.call("knowledge_search", json!({ "query": query }))
            .unwrap()
            .replace(
                &format!("{}{}", self.root.display(), std::path::MAIN_SEPARATOR),
                "",
            )
    }

    /// Searches, and returns the first line of the result, which cites the best match.
    fn first_line(&self, query: &str) -> String {
        self.search(query).lines().next().unwrap().to_owned()
    }
}

const NO_HIT: &str = "No passage matches. Try other words.";

fn office(format: DocumentFormat, markdown: &str) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    create_from_markdown_to_writer(markdown, format, &mut bytes).unwrap();
    bytes.into_inner()
}

/// Builds a PDF with one page for each string.
fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: String = (0..pages.len())
        .map(|page| format!("{} 0 R ", 3 + 2 * page))
        .collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{kids}]/Count {}>>", pages.len()),
    ];
    for text in pages {
        let (font, stream) = (
            "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>",
            format!("BT /F 12 Tf 72 720 Td ({text}) Tj ET"),
        );
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources{font}/Contents {} 0 R>>",
            objects.len() + 2
        ));
        objects.push(format!(
            "<</Length {}>>\nstream\n{stream}\nendstream",
            stream.len()
        ));
    }
    let (mut file, mut table) = (
        "%PDF-1.4\n".to_owned(),
        format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1),
    );
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!(
        "{file}{table}trailer\n<</Size {}/Root 1 0 R>>\nstartxref\n{}\n%%EOF",
        objects.len() + 1,
        file.len()
    )
    .into()
}

#[test]
fn each_passage_is_cited_with_its_file_and_place() {
    let fixture = Fixture::with(&[
        (
            "a.md",
            "# One\nfirst\n\nTwo `b`\n---\n```\n# not a heading\n```\nmarkdownword",
        ),
        (
            "a.ADOC",
            "= Title\n\n== Part\n----\n== not a heading\n----\nasciidocword",
        ),
        ("a.csv", "name,count\ncsvword,3"),
    ]);
    fixture.write(
        "a.html",
        b"<meta charset=latin1><script>scriptword</script><h2>Caf\xe9</h2><pre>\n# no heading</pre><p>html<b>word</b>",
    );
    fixture.write(
        "a.txt",
        "\u{feff}textword\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    fixture.write("a.PDF", pdf(&["first", "pdfword"]));
    fixture.write(
        "a.docx",
        office(
            DocumentFormat::Docx,
            "# Start\n\nfirst\n\n## Terms\n\ndocxword",
        ),
    );
    fixture.write(
        "a.pptx",
        office(
            DocumentFormat::Pptx,
            "# Start\n\nfirst\n\n# Next\n\npptxword",
        ),
    );
    fixture.write(
        "a.xlsx",
        office(
            DocumentFormat::Xlsx,
            "# Costs\n\n| item |\n|---|\n| xlsxword |",
        ),
    );
    for (query, cited) in [
        ("markdownword", "a.md, heading \"Two b\""),
        ("asciidocword", "a.ADOC, heading \"Part\""),
        ("csvword", "a.csv"),
        ("htmlword", "a.html, heading \"Café\""),
        ("textword", "a.txt"),
        ("pdfword", "a.PDF, page 2"),
        ("docxword", "a.docx, heading \"Terms\""),
        ("pptxword", "a.pptx, slide 2"),
        ("xlsxword", "a.xlsx, sheet \"Costs\""),
    ] {
        assert_eq!(fixture.first_line(query), format!("[1] {cited}"));
    }
    assert_eq!(fixture.search("scriptword"), NO_HIT);
}

#[test]
fn a_long_sheet_and_an_html_table_are_read_whole() {
    let fixture = Fixture::with(&[(
        "a.html",
        "<table><tr><th>Name<th>Q1<th>Q2<tr><td>bob<td><td>5",
    )]);
    let rows: String = (0..10_010).map(|row| format!("| row{row} |\n")).collect();
    fixture.write(
        "a.xlsx",
        office(
            DocumentFormat::Xlsx,
            &format!("# Long\n\n| item |\n|---|\n{rows}"),
        ),
    );
    assert_eq!(fixture.first_line("row10009"), "[1] a.xlsx, sheet \"Long\"");
    assert!(fixture.search("bob").ends_with("bob\t\t5"));
}

#[test]
fn words_are_stemmed_folded_and_found_without_spaces() {
    let fixture = Fixture::with(&[
        ("en.txt", "Running the re\u{301}sume\u{301} policies"),
        ("de.txt", "Die Häuser an der Straße"),
        ("ja.txt", "私は東京でﾃﾞｰﾀを見た猫"),
        ("zh.txt", "我们在北京学习"),
        ("order.txt", "policies are running, running, running"),
    ]);
    for (query, file) in [
        ("runs the", "en"),
        ("RESUME", "en"),
        ("résumé policy", "en"),
        ("Haus", "de"),
        ("strassen", "de"),
        ("東京", "ja"),
        ("データ", "ja"),
        ("猫", "ja"),
        ("北京", "zh"),
    ] {
        assert_eq!(
            fixture.first_line(query),
            format!("[1] {file}.txt"),
            "{query}"
        );
    }
    for query in ["京都", "", "\"(*:^~[", "path:x AND -NOT"] {
        assert_eq!(fixture.search(query), NO_HIT);
    }
}

#[test]
fn the_index_follows_the_files_and_is_rebuilt_if_it_is_damaged() {
    let fixture = Fixture::with(&[("a.txt", "apple"), ("b.txt", "berry")]);
    assert_eq!(fixture.first_line("apple"), "[1] a.txt");
    fixture.write("a.txt", "mango");
    fixture.write("new/c.txt", "cherry");
    fs::remove_file(fixture.root.join("b.txt")).unwrap();
    assert_eq!(
        ["apple", "berry", "mango", "cherry"]
            .map(|query| fixture.first_line(query).replace('\\', "/")),
        [NO_HIT, NO_HIT, "[1] a.txt", "[1] new/c.txt"]
    );
    for index in fs::read_dir(fixture.plugin.data_dir())
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_dir())
    {
        fs::write(index.path().join("meta.json"), "damaged").unwrap();
    }
    assert_eq!(fixture.first_line("mango"), "[1] a.txt");
}

#[test]
fn hidden_ignored_and_outside_files_are_neither_searched_nor_read() {
    let hidden = [
        ".hidden.txt",
        "ignored.txt",
        "~$lock.txt",
        "../outside.txt",
        "other.json",
    ];
    let fixture = Fixture::with(&[(".gitignore", "ignored.txt"), ("seen.txt", "plain")]);
    hidden.iter().for_each(|name| fixture.write(name, "secret"));
    #[cfg(unix)]
    std::os::unix::fs::symlink("../outside.txt", fixture.root.join("link.txt")).unwrap();
    assert_eq!(fixture.search("secret"), NO_HIT);
    for path in hidden
        .into_iter()
        .chain(["link.txt", "..", "seen.txt;../outside.txt"])
    {
        assert!(
            fixture
                .call("knowledge_slurp", json!({ "path": path }))
                .unwrap_err()
                .contains("names no document inside the roots")
        );
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_rest_are_searched() {
    let fixture = Fixture::new(json!({ "max_file_size": 5000 }));
    let bad: [(&str, &[u8], &str); 5] = [
        ("corrupt.pdf", b"%PDF-1.4 no", "damaged"),
        ("corrupt.docx", b"PK", "damaged"),
        ("scan.pdf", &pdf(&[""]), "no text"),
        ("large.txt", &[b'a'; 5001], "max_file_size"),
        ("latin.txt", b"caf\xe9", "UTF-8"),
    ];
    bad.iter()
        .for_each(|(name, bytes, _)| fixture.write(name, bytes));
    fixture.write("good.txt", "apple");
    let answer = fixture.search("apple");
    assert!(answer.starts_with("[1] good.txt"));
    for (name, _, reason) in bad {
        assert!(
            answer
                .lines()
                .any(|line| line.starts_with(&format!("Skipped {name}")) && line.contains(reason)),
            "{name}: {answer}"
        );
    }
}

/// Takes the index lock as another process would, which blocks indexing until the file is dropped.
fn lock_the_index(fixture: &Fixture) -> fs::File {
    let key = json!([
        crate::index::FORMAT_VERSION,
        format!("{:?}", [&fixture.root]),
        100 << 20,
        30.0
    ]);
    let name = format!("index-{}.lock", crate::documents::digest(&key));
    let lock = fs::File::create(fixture.plugin.data_dir().join(name)).unwrap();
    lock.lock().unwrap();
    lock
}

#[test]
fn a_search_that_waits_for_the_index_reports_its_progress() {
    let fixture = Fixture::with(&[("a.txt", "apple"), ("b.txt", "pear"), ("c.txt", "plum")]);
    let lock = lock_the_index(&fixture);
    std::thread::scope(|scope| {
        let search = scope.spawn(|| fixture.first_line("apple"));
        while fixture.plugin.events().is_empty() && !search.is_finished() {
            std::thread::yield_now();
        }
        drop(lock);
        assert!(search.join().unwrap().contains("a.txt"));
    });
    assert_eq!(
        fixture.plugin.events()[0]["progress"],
        json!({ "progress": 0.0, "total": 3.0, "message": "Indexing documents" })
    );
}

#[test]
fn a_search_says_it_is_partial_while_indexing_continues_in_the_background() {
    let fixture = Fixture::new(json!({ "wait_seconds": 0 }));
    (0..200).for_each(|number| fixture.write(&format!("{number}.txt"), "apple"));
    let lock = lock_the_index(&fixture);
    assert!(
        fixture
            .first_line("apple")
            .starts_with("This answer is partial: 200 of 200")
    );
    drop(lock);
    while fixture.first_line("apple").contains("partial") {
        std::thread::yield_now();
    }
    assert!(
        fixture
            .search("apple")
            .ends_with("[180 more passages match. To see them, search again with skip = 20.]")
    );
}

#[test]
fn slurping_returns_every_word_once_within_the_budget() {
    let fixture = Fixture::new(json!({ "max_content": 200 }));
    let words: Vec<String> = (0..900).map(|number| format!("w{number}語")).collect();
    for (name, part) in ["z;y.txt", "folder/a.md", "folder/b.txt"].into_iter().zip([
        &words[..1],
        &words[1..600],
        &words[600..],
    ]) {
        fixture.write(name, part.join(" "));
    }
    assert!(
        fixture
            .call("knowledge_slurp", json!({ "path": "z;y.txt" }))
            .unwrap()
            .ends_with("w0語")
    );
    let (mut read, mut cursor) = (Vec::new(), None);
    while read.is_empty() || cursor.is_some() {
        let page = fixture
            .call(
                "knowledge_slurp",
                json!({ "path": "folder/a.md; folder", "cursor": cursor }),
            )
            .unwrap();
        assert!(budget::estimate_tokens(&page) <= 200);
        read.extend(
            page.split_whitespace()
                .filter(|word| word.ends_with('語'))
                .map(str::to_owned),
        );
        cursor = page.split('"').nth(1).map(str::to_owned);
    }
    assert_eq!(read, words[1..]);
    assert!(
        budget::estimate_tokens(
            &fixture
                .call("knowledge_search", json!({ "query": "語" }))
                .unwrap()
        ) <= 200
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn chunks_fit_and_add_up_to_the_text(text in "(\\PC|[ \n.。]){0,200}", tokens in 1..40usize) {
        let fits = |chunk| budget::estimate_tokens(chunk) <= tokens;
        prop_assert!(budget::chunks(&text, tokens).all(fits));
        prop_assert_eq!(budget::chunks(&text, tokens).collect::<String>(), text);
    }
}
