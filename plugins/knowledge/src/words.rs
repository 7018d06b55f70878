//! Cuts a text into the words that are searched for.

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, PreTokenizedStream, PreTokenizedString, RemoveLongFilter,
    Stemmer, TextAnalyzer, Token, Tokenizer,
};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Chinese, Japanese and their like have no spaces, so each pair of characters counts as a word.
#[derive(Clone, Copy, PartialEq)]
pub enum Words {
    /// With each single character too.
    OfDocument,
    /// With a single character only where it stands alone, so that 東京 does not find 京都.
    OfQuery,
}

impl Words {
    pub fn stemmed(self, language: Language) -> TextAnalyzer {
        TextAnalyzer::builder(self)
            .filter(RemoveLongFilter::limit(200))
            .filter(AsciiFoldingFilter)
            .filter(Stemmer::new(language))
            .build()
    }
}

impl Tokenizer for Words {
    type TokenStream<'a> = PreTokenizedStream;

    fn token_stream(&mut self, text: &str) -> PreTokenizedStream {
        let is_accent = |c: &char| matches!(c, '\u{300}'..='\u{36f}' | '\u{ad}');
        let plain: Vec<char> = if text.is_ascii() {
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
        for run in plain.chunk_by(|a, b| kind(*a) == kind(*b)) {
            match kind(run[0]) {
                Kind::Separator => {}
                Kind::Unspaced if run.len() > 1 => {
                    for at in 0..run.len() {
                        let single = Some(&run[at..=at]).filter(|_| *self == Self::OfDocument);
                        single
                            .into_iter()
                            .chain(run.get(at..at + 2))
                            .for_each(|word| add(word, position + at));
                    }
                    position += run.len();
                }
                Kind::Unspaced | Kind::Letter => {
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
enum Kind {
    Letter,
    Unspaced,
    Separator,
}

fn kind(c: char) -> Kind {
    match c {
        _ if !c.is_alphanumeric() && (c.is_ascii() || !is_combining_mark(c)) => Kind::Separator,
        // Thai and Lao, kana and Han, and Hangul, which joins particles to its words.
        '\u{e00}'..='\u{eff}'
        | '\u{3005}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7ff}'
        | '\u{20000}'..='\u{3ffff}' => Kind::Unspaced,
        _ => Kind::Letter,
    }
}
