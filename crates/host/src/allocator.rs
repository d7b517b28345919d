//! The settings of the C library's allocator.

#![allow(unsafe_code)]

/// Makes a process that runs for long hold less memory that it has freed. Call this before any
/// thread is started.
///
/// By default, glibc gives threads heaps of their own, which cannot use each other's free space. And
/// after a large block is freed, it puts later blocks of that size in a heap, where they leave holes.
pub fn keep_heap_small() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [(nix::libc::M_ARENA_MAX, 1), (nix::libc::M_MMAP_THRESHOLD, 128 << 10)]
    {
        // SAFETY: mallopt takes no pointer, and changes only how later blocks are allocated.
        unsafe { nix::libc::mallopt(setting, value) };
    }
}
