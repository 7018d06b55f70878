//! Sets up and drives the faulty plugin.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{CACHE, Client, DATA, Home, eventually, library, library_file};

/// The faulty plugin's library, made to say that it is build `number`.
pub fn faulty_build(number: u8) -> Vec<u8> {
    let mut bytes = fs::read(library("faulty")).unwrap();
    let marker = b"faulty build 0";
    let at = memchr::memmem::find(&bytes, marker).unwrap();
    bytes[at + marker.len() - 1] += number;
    bytes
}

impl Home {
    /// Creates a home with the faulty plugin installed as `name`, which selects its behavior.
    pub fn with_faulty_as(name: &str) -> Self {
        let home = Self::new();
        fs::copy(library("faulty"), home.plugin(name)).unwrap();
        home
    }

    pub fn plugin(&self, name: &str) -> PathBuf {
        self.path("plugins").join(library_file(name))
    }

    pub fn data(&self, path: &str) -> PathBuf {
        self.in_user(&format!("{DATA}/data/{path}"))
    }

    pub fn cached(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.in_user(CACHE).join(folder))
            .into_iter()
            .flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Replaces a file in one step, as `mv` does.
    pub fn replace(&self, path: PathBuf, contents: impl AsRef<[u8]>) {
        let next = self.write(".next", contents).path(".next");
        // Wine refuses this while zmcp is reading the file.
        eventually("the file is replaced", || fs::rename(&next, &path).is_ok());
    }

    /// Starts a call of `hold`, and returns its id once it is running.
    pub fn hold(&self, client: &mut Client, name: &str) -> Value {
        let id = client.send_call("hold", json!({ "name": name }));
        eventually("the call runs", || {
            self.data(&format!("faulty/{name}.started")).exists()
        });
        id
    }

    pub fn release(&self, name: &str) {
        fs::write(self.data("faulty").join(name), "").unwrap();
    }
}

impl Client {
    #[track_caller]
    pub fn status(&mut self) -> Value {
        let mut status: Value = self.text("status", json!({})).parse().unwrap();
        // A library of macOS sets this in every process.
        (status["environment"].as_object_mut().unwrap()).shift_remove("__CF_USER_TEXT_ENCODING");
        status
    }

    #[track_caller]
    pub fn worker(&mut self) -> u32 {
        self.status()["pid"].as_u64().unwrap() as u32
    }
}
