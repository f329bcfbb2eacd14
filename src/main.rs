//! The `fleetgate` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed memory goes back to the system at once. With any delay, that of several crawls stays resident.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    fleetgate::main()
}
