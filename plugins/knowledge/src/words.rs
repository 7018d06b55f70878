//! Tokenizes documents and queries for the search index.

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, PreTokenizedStream, PreTokenizedString, RemoveLongFilter,
    Stemmer, TextAnalyzer, Token, Tokenizer,
};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Splits text into words. Scripts such as Chinese and Japanese have no spaces, so each pair of
/// adjacent characters (a bigram) counts as a word.
#[derive(Clone, Copy, PartialEq)]
pub enum WordTokenizer {
    /// Emits each single character of such a script as well as the bigrams.
    ForDocuments,
    /// Emits a single character only if it stands alone, so that a search for 東京 does not
    /// find 京都.
    ForQueries,
}

impl WordTokenizer {
    pub fn stemmed(self, language: Language) -> TextAnalyzer {
        TextAnalyzer::builder(self)
            .filter(RemoveLongFilter::limit(200))
            .filter(AsciiFoldingFilter)
            .filter(Stemmer::new(language))
            .build()
    }
}

impl Tokenizer for WordTokenizer {
    type TokenStream<'a> = PreTokenizedStream;

    fn token_stream(&mut self, text: &str) -> PreTokenizedStream {
        let is_accent = |c: &char| matches!(c, '\u{300}'..='\u{36f}' | '\u{ad}');
        let normalized: Vec<char> = if text.is_ascii() {
            text.chars().map(|c| c.to_ascii_lowercase()).collect()
        } else {
            text.nfkd()
                .filter(|c| !is_accent(c))
                .nfc()
                .collect::<String>()
                .to_lowercase()
                .chars()
                .collect()
        };
        let (mut tokens, mut position) = (Vec::new(), 0);
        let mut add = |word: &[char], position| {
            tokens.push(Token {
                text: word.iter().collect(),
                position,
                ..Token::default()
            })
        };
        for run in normalized.chunk_by(|a, b| classify(*a) == classify(*b)) {
            match classify(run[0]) {
                CharClass::Separator => {}
                CharClass::Unspaced if run.len() > 1 => {
                    for at in 0..run.len() {
                        let single = Some(&run[at..=at]).filter(|_| *self == Self::ForDocuments);
                        single
                            .into_iter()
                            .chain(run.get(at..at + 2))
                            .for_each(|word| add(word, position + at));
                    }
                    position += run.len();
                }
                CharClass::Unspaced | CharClass::Letter => {
                    add(run, position);
                    position += 1;
                }
            }
        }
        PreTokenizedString {
            text: String::new(),
            tokens,
        }
        .into()
    }
}

#[derive(PartialEq)]
enum CharClass {
    Letter,
    Unspaced,
    Separator,
}

fn classify(c: char) -> CharClass {
    match c {
        _ if !c.is_alphanumeric() && (c.is_ascii() || !is_combining_mark(c)) => {
            CharClass::Separator
        }
        // Thai and Lao, kana and Han, and Hangul. Korean has spaces, but attaches particles to
        // words.
        '\u{e00}'..='\u{eff}'
        | '\u{3005}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7ff}'
        | '\u{20000}'..='\u{3ffff}' => CharClass::Unspaced,
        _ => CharClass::Letter,
    }
}
