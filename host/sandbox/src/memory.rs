//! Tunes the memory allocators of the `zmcp` program.

/// An environment variable for workers. By default mimalloc reserves 1 GiB, which would be added to
/// the memory limit that a worker's child processes inherit.
pub const WORKER_ALLOCATOR_SETTING: (&str, &str) = ("MIMALLOC_ARENA_RESERVE", "32MiB");

/// Returns how many bytes this process has already reserved that count towards its memory limit.
pub fn reserved_memory() -> usize {
    #[cfg(target_os = "linux")]
    if let Some(kibibytes) =
        crate::linux::procfs::field("/proc/self/status".as_ref(), "VmData:", 10)
    {
        return (kibibytes << 10) as usize;
    }
    0
}

/// Makes the C library's allocator, which plugins use, keep large freed buffers for the next
/// message. Mapping a new buffer costs more than filling it.
pub fn keep_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set the allocator's parameters.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}

/// Gives each thread that a plugin starts a stack of 1 MiB, as on Windows, unless it asks for another size. A
/// stack counts in full towards the memory limit, and Go starts a thread for each system call that blocks.
pub fn use_small_thread_stacks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the attributes are initialized before they are used, and are copied.
    unsafe {
        unsafe extern "C" {
            fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> i32;
        }
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, 1 << 20);
        pthread_setattr_default_np(&attributes);
        libc::pthread_attr_destroy(&mut attributes);
    }
}
