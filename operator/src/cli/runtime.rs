//! The threads and the allocator, set up so that the process stays small.

/// By default glibc soon serves large buffers, such as gzip's, from its heaps, where small values
/// that live long then pin the holes. That triples the memory that an Installation takes, which is
/// worth the operator's only `unsafe`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn tune_malloc() {
    // SAFETY: these only set parameters of the allocator, before any other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 10);
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

/// A fixed number of threads, so that memory does not grow with the node's cores.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tune_malloc();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(3)
        .max_blocking_threads(16)
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
