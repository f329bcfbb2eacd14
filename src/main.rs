//! The `fleetgate` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default, memory goes back to the system seconds after it is freed. A crawl frees dozens of pages in that time.
const PURGE_DELAY_MS: std::ffi::c_long = 25;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    fleetgate::main()
}
