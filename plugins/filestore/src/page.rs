//! Reads one page of a text file without loading the rest of the file.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Result, ensure};
use cap_std::fs::File;
use encoding_rs::{Encoding, UTF_8};

use crate::PAGE_BYTES;

/// Returns the page of text that starts at byte `offset`, and the offset of the next page if there
/// is one.
pub fn read(mut file: File, offset: u64) -> Result<(String, Option<u64>)> {
    let size = file.metadata()?.len();
    ensure!(offset <= size, "it has only {size} bytes");
    // Skip a UTF-16 byte order mark, but keep a UTF-8 one as part of the text, because it may be
    // the first character of the content that was written.
    let (encoding, bom_length) = Encoding::for_bom(&read_at(&mut file, 0, 3)?)
        .filter(|(encoding, _)| *encoding != UTF_8)
        .unwrap_or((UTF_8, 0));
    let start = offset.max(bom_length as u64);
    let bytes = read_at(&mut file, start, PAGE_BYTES)?;
    let is_last = start + bytes.len() as u64 >= size;
    // If the page ends in the middle of a character, the decoder leaves that character out, and the
    // next page starts with it.
    let mut text = String::with_capacity(bytes.len() * 3 + 8);
    let (.., is_malformed) = encoding
        .new_decoder_without_bom_handling()
        .decode_to_string(&bytes, &mut text, is_last);
    ensure!(
        !is_malformed,
        "it is not UTF-8 text{}",
        if offset > 0 {
            " from this offset on"
        } else {
            ""
        }
    );
    let bytes_consumed = if encoding == UTF_8 {
        text.len()
    } else {
        text.encode_utf16().count() * 2
    };
    Ok((text, (!is_last).then_some(start + bytes_consumed as u64)))
}

fn read_at(file: &mut File, offset: u64, length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
