//! Keeps the start and the end of what a program prints.

use std::{
    io::{self, Read, Write},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;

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

    pub fn finish(self) -> String {
        let _ = self.closed.recv_timeout(DRAIN_TIME);
        match &*self.kept.0.lock() {
            (bytes, 0) => String::from_utf8_lossy(bytes).into_owned(),
            (bytes, left_out) => {
                let [head, tail] = [&bytes[..HEAD], &bytes[HEAD..]].map(String::from_utf8_lossy);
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
