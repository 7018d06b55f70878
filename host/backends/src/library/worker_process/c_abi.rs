//! The host's side of `zmcp_plugin.h`, the interface for libraries in languages other than Rust.

use std::{
    ffi::{CStr, CString, c_char},
    ptr,
};

use libloading::Library;
use serde_json::{Value, value::RawValue};
use zmcp_protocol::Members;

use super::callback;

/// The export by which such a library is recognized.
pub const VERSION_FUNCTION: &str = "zmcp_abi_version";
const VERSION: u32 = 1;

/// `zmcp_host`.
#[repr(C)]
struct Host {
    call_id: u64,
    request: unsafe extern "C" fn(u64, *const c_char) -> *mut c_char,
    json_get: unsafe extern "C" fn(*const c_char, *const c_char) -> *mut c_char,
    json_quote: unsafe extern "C" fn(*const c_char) -> *mut c_char,
    release: unsafe extern "C" fn(*mut c_char),
}

pub struct CModule {
    describe: unsafe extern "C" fn() -> *mut c_char,
    call: unsafe extern "C" fn(*const c_char, Host) -> *mut c_char,
    free: unsafe extern "C" fn(*mut c_char),
}

impl CModule {
    /// Returns `None` if the library does not have this interface.
    pub fn of(library: &'static Library) -> Option<Result<Self, String>> {
        let version: unsafe extern "C" fn() -> u32 = function(library, VERSION_FUNCTION).ok()?;
        // SAFETY: the header lets it be called now.
        let version = unsafe { version() };
        let functions = || {
            Ok(Self {
                describe: function(library, "zmcp_describe")?,
                call: function(library, "zmcp_call")?,
                free: function(library, "zmcp_free")?,
            })
        };
        Some(match version {
            VERSION => functions(),
            _ => Err(format!(
                "it has version {version} of the C interface, but zmcp has {VERSION}; rebuild it with this zmcp's zmcp_plugin.h"
            )),
        })
    }

    pub fn describe<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the header lets it be called at any time.
        self.read_and_free(unsafe { (self.describe)() }, read)
    }

    pub fn call<T>(&self, call_id: u64, json: String, read: impl FnOnce(&[u8]) -> T) -> T {
        let json = CString::new(json).expect("JSON has no NUL");
        let host = Host {
            call_id,
            request,
            json_get,
            json_quote,
            release,
        };
        // SAFETY: `json` outlives the call.
        self.read_and_free(unsafe { (self.call)(json.as_ptr(), host) }, read)
    }

    /// NULL reads as an empty reply, which the host reports as malformed.
    fn read_and_free<T>(&self, reply: *mut c_char, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the header requires a C string that lasts until it is freed.
        let result = read(unsafe { bytes_of(reply) });
        if !reply.is_null() {
            // SAFETY: the library has returned it, and it is no longer borrowed.
            unsafe { (self.free)(reply) };
        }
        result
    }
}

fn function<F: Copy>(library: &'static Library, name: &str) -> Result<F, String> {
    // SAFETY: `F` is the type that the header declares for this name, and the library is never unloaded.
    let found = unsafe { library.get::<F>(name) };
    (found.map(|function| *function))
        .map_err(|_| format!("it lacks the function `{name}` of zmcp_plugin.h"))
}

/// # Safety
///
/// `text` must be NULL, or a C string that lasts for `'a`.
unsafe fn bytes_of<'a>(text: *const c_char) -> &'a [u8] {
    match text.is_null() {
        true => &[],
        // SAFETY: the caller promises this.
        false => unsafe { CStr::from_ptr(text) }.to_bytes(),
    }
}

/// A text with a NUL gives NULL. C would otherwise see only its start, which was not validated.
fn hand_over(text: Option<String>) -> *mut c_char {
    (text.and_then(|text| CString::new(text).ok())).map_or(ptr::null_mut(), CString::into_raw)
}

unsafe extern "C" fn request(call_id: u64, json: *const c_char) -> *mut c_char {
    // SAFETY: the header requires a C string.
    hand_over(Some(callback::answer(call_id, unsafe { bytes_of(json) })))
}

unsafe extern "C" fn json_get(json: *const c_char, pointer: *const c_char) -> *mut c_char {
    // SAFETY: the header requires C strings.
    let (json, pointer) = unsafe { (bytes_of(json), bytes_of(pointer)) };
    hand_over(
        str::from_utf8(pointer)
            .ok()
            .and_then(|pointer| text_at(json, pointer)),
    )
}

unsafe extern "C" fn json_quote(text: *const c_char) -> *mut c_char {
    // SAFETY: the header requires a C string.
    let text = String::from_utf8_lossy(unsafe { bytes_of(text) });
    hand_over(Some(Value::from(text).to_string()))
}

unsafe extern "C" fn release(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: the header allows only what `hand_over` has returned, and only once.
        drop(unsafe { CString::from_raw(text) });
    }
}

/// Follows a JSON Pointer through the text. `Value::pointer` would round long numbers.
fn text_at(json: &[u8], pointer: &str) -> Option<String> {
    let mut value: Box<RawValue> = serde_json::from_slice(json).ok()?;
    let mut steps = pointer.split('/');
    steps.next().filter(|first| first.is_empty())?;
    for step in steps.map(|step| step.replace("~1", "/").replace("~0", "~")) {
        value = match value.get().starts_with('[') {
            true => (*serde_json::from_str::<Vec<&RawValue>>(value.get())
                .ok()?
                .get(step.parse::<usize>().ok()?)?)
            .to_owned(),
            false => serde_json::from_str::<Members>(value.get())
                .ok()?
                .swap_remove(&step)?,
        };
    }
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn a_pointer_finds_a_text_under_any_key(key in "[~/01a]{0,4}|\\PC*", text: String, index in 0..3usize) {
            let json = json!({ &key: ["", text] }).to_string();
            let pointer = format!("/{}/{index}", key.replace('~', "~0").replace('/', "~1"));
            prop_assert_eq!(text_at(json.as_bytes(), &pointer), [Some(String::new()), Some(text), None][index].clone());
        }
    }

    #[test]
    fn any_other_value_stays_as_it_was_written_and_null_is_missing() {
        let json = br#"{"n": 12345678901234567890.10, "o": {"a": [1]}, "z": null}"#;
        assert_eq!(
            text_at(json, "/n").as_deref(),
            Some("12345678901234567890.10")
        );
        assert_eq!(text_at(json, "/o").as_deref(), Some(r#"{"a": [1]}"#));
        for pointer in ["/z", "/n/0", "n", "/missing"] {
            assert_eq!(text_at(json, pointer), None);
        }
    }
}
