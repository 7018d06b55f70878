//! Keeps the start and the end of what a program prints.

use std::{
    io::{self, Read, Write},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;

pub const MAX_OUTPUT: usize = 64 << 20;
const HEAD_BYTES: usize = 6000;
/// The end of the output is kept too, because that is where an error message usually is.
const TAIL_BYTES: usize = 2000;
/// How long to wait for the pipe to close after the program ends. A background process may hold it
/// open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Capture {
    buffer: SharedBuffer,
    closed: mpsc::Receiver<()>,
}

/// The head and tail of the output so far, and the number of bytes dropped between them.
#[derive(Clone, Default)]
struct SharedBuffer(Arc<Mutex<(Vec<u8>, usize)>>);

impl Capture {
    pub fn start(pipe: Option<impl Read + Send + 'static>) -> Self {
        let (buffer, (open, closed)) = (SharedBuffer::default(), mpsc::channel());
        let mut sink = buffer.clone();
        thread::spawn(move || {
            let _ = pipe.map(|mut pipe| io::copy(&mut pipe, &mut sink));
            drop(open);
        });
        Self { buffer, closed }
    }

    pub fn is_over_limit(&self) -> bool {
        self.buffer.0.lock().1 > MAX_OUTPUT
    }

    pub fn finish(self) -> String {
        let _ = self.closed.recv_timeout(DRAIN_TIMEOUT);
        // Replace control characters, because JSON escapes each as six characters, such as
        // `\u001b`.
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes)
                .replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "?")
        };
        match &*self.buffer.0.lock() {
            (bytes, 0) => text(bytes),
            (bytes, left_out) => {
                let [head, tail] = [&bytes[..HEAD_BYTES], &bytes[HEAD_BYTES..]].map(text);
                format!(
                    "{head}\n[{left_out} more bytes are left out. To see them, run it again and print only that part.]\n{tail}"
                )
            }
        }
    }
}

impl Write for SharedBuffer {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let (bytes, left_out) = &mut *self.0.lock();
        bytes.extend(more);
        if bytes.len() > HEAD_BYTES + TAIL_BYTES {
            *left_out += bytes.drain(HEAD_BYTES..bytes.len() - TAIL_BYTES).len();
        }
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
