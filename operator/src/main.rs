#![forbid(unsafe_code)]

/// glibc's allocator soon serves large buffers, such as gzip's, from its heaps, where small values that
/// live long then pin the holes. That triples the memory that an Installation takes. jemalloc's settings
/// are in `.cargo/config.toml`.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    holdfast_operator::main()
}
