//! Splits a stream into lines, without buffering a line that is over the length limit.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// How much of each end of an over-long line is kept.
const END_SIZE: usize = 512;

#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(Vec<u8>),
    TooLong { head: Vec<u8>, tail: Vec<u8> },
}

pub struct Lines<R> {
    input: R,
    max_length: usize,
}

impl<R: AsyncBufRead + Unpin> Lines<R> {
    pub fn new(input: R, max_length: usize) -> Self {
        Self { input, max_length }
    }

    /// Returns the next line, or `None` at the end of the stream. The last line needs no newline.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        let mut line = Vec::new();
        // Allow two extra bytes for `\r\n`.
        if self.read_up_to(self.max_length + 2, &mut line).await? == 0 {
            return Ok(None);
        }
        let mut ended = line.pop_if(|last| *last == b'\n').is_some();
        if line.strip_suffix(b"\r").unwrap_or(&line).len() <= self.max_length {
            return Ok(Some(Line::Whole(line)));
        }
        let head = line[..line.len().min(END_SIZE)].to_vec();
        loop {
            line = line.split_off(line.len().saturating_sub(END_SIZE));
            if ended {
                return Ok(Some(Line::TooLong { head, tail: line }));
            }
            ended = self.read_up_to(1 << 20, &mut line).await? == 0 || line.ends_with(b"\n");
        }
    }

    async fn read_up_to(&mut self, limit: usize, line: &mut Vec<u8>) -> io::Result<usize> {
        (&mut self.input)
            .take(limit as u64)
            .read_until(b'\n', line)
            .await
    }
}

impl<R: AsyncRead> Lines<BufReader<R>> {
    /// Whether some of the next line has been read already.
    pub fn has_more(&self) -> bool {
        !self.input.buffer().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_line_is_whole_or_refused(written in vec("[a-z]{1,30}", 0..10), limit in 1..30usize, chunk in 1..40usize) {
            let input = written.join("\n");
            let mut lines = Lines::new(BufReader::with_capacity(chunk, input.as_bytes()), limit);
            let mut next = || tokio::task::unconstrained(lines.next()).now_or_never().unwrap().unwrap();
            for line in written {
                match next().unwrap() {
                    Line::Whole(bytes) => prop_assert!(line.len() <= limit && bytes == line.as_bytes()),
                    Line::TooLong { tail, .. } => prop_assert!(line.len() > limit && tail.trim_ascii() == line.as_bytes()),
                }
            }
            prop_assert_eq!(next(), None);
        }
    }
}
