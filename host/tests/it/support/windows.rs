//! What the tests need of Windows.

use std::os::windows::{
    ffi::OsStrExt,
    io::{AsRawHandle, FromRawHandle, OwnedHandle},
};

use windows_sys::Win32::{
    Storage::FileSystem::{FILE_ATTRIBUTE_HIDDEN, SetFileAttributesW},
    System::Diagnostics::ToolHelp::*,
};

/// Each process, with its parent.
pub fn processes() -> Vec<(u32, u32)> {
    let mut entry = PROCESSENTRY32W {
        dwSize: size_of::<PROCESSENTRY32W>() as u32,
        ..Default::default()
    };
    let mut all = Vec::new();
    // SAFETY: the handle is new, and the entry states its own size.
    unsafe {
        let snapshot =
            OwnedHandle::from_raw_handle(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
        let mut has_entry = Process32FirstW(snapshot.as_raw_handle(), &mut entry);
        while has_entry != 0 {
            // Windows gives each process with a console a helper of its own.
            if !String::from_utf16_lossy(&entry.szExeFile).starts_with("conhost.exe") {
                all.push((entry.th32ProcessID, entry.th32ParentProcessID));
            }
            has_entry = Process32NextW(snapshot.as_raw_handle(), &mut entry);
        }
    }
    all
}

pub fn kill(pid: u32) {
    zmcp_sandbox::kill_group(pid);
}

pub fn hide(path: &std::path::Path) {
    let path = Vec::from_iter(path.as_os_str().encode_wide().chain([0]));
    // SAFETY: the path ends in a zero.
    let succeeded = unsafe { SetFileAttributesW(path.as_ptr(), FILE_ATTRIBUTE_HIDDEN) };
    assert_ne!(succeeded, 0);
}
