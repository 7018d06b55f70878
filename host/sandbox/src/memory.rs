//! Tunes how the `zmcp` program holds memory.

/// mimalloc sets a gibibyte aside by default, which a worker's programs would be allowed too.
pub const WORKER_ALLOCATOR_SETTING: (&str, &str) = ("MIMALLOC_ARENA_RESERVE", "32MiB");

/// What this process has set aside so far, where the memory limit counts that.
pub fn reserved_memory() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| {
        line.strip_prefix("VmData:")?
            .trim()
            .strip_suffix(" kB")?
            .parse::<usize>()
            .ok()
    });
    kibibytes.unwrap_or(0) << 10
}

/// Has the C library's allocator, which plugins use, keep large buffers for the next message. Mapping
/// one anew costs more than filling it does.
pub fn keep_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set the allocator's parameters.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}
