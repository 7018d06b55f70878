//! Keeps the start and the end of what a program prints.

use std::{
    io::{self, Read, Write},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;

pub const MAX_OUTPUT: usize = 64 << 20;
const HEAD: usize = 6000;
/// An error is usually at the end.
const TAIL: usize = 2000;
/// A program in the background may hold the pipe open.
const DRAIN_TIME: Duration = Duration::from_millis(250);

pub struct Capture {
    kept: Kept,
    closed: mpsc::Receiver<()>,
}

#[derive(Clone, Default)]
struct Kept(Arc<Mutex<(Vec<u8>, usize)>>);

impl Capture {
    pub fn start(pipe: Option<impl Read + Send + 'static>) -> Self {
        let (kept, (open, closed)) = (Kept::default(), mpsc::channel());
        let mut sink = kept.clone();
        thread::spawn(move || {
            let _ = pipe.map(|mut pipe| io::copy(&mut pipe, &mut sink));
            drop(open);
        });
        Self { kept, closed }
    }

    pub fn is_flooded(&self) -> bool {
        self.kept.0.lock().1 > MAX_OUTPUT
    }

    pub fn finish(self) -> String {
        let _ = self.closed.recv_timeout(DRAIN_TIME);
        // JSON would spell each control character in six.
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes)
                .replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "?")
        };
        match &*self.kept.0.lock() {
            (bytes, 0) => text(bytes),
            (bytes, left_out) => {
                let [head, tail] = [&bytes[..HEAD], &bytes[HEAD..]].map(text);
                format!(
                    "{head}\n[{left_out} more bytes are left out. To see them, run it again and print only that part.]\n{tail}"
                )
            }
        }
    }
}

impl Write for Kept {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let (bytes, left_out) = &mut *self.0.lock();
        bytes.extend(more);
        if bytes.len() > HEAD + TAIL {
            *left_out += bytes.drain(HEAD..bytes.len() - TAIL).len();
        }
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
