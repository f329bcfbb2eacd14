//! The `fleetgate` binary.

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_purge_delay};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed memory goes back to the system at once, or that of several crawls would stay resident. Only the allocator's
    // smallest pages, of 64 KiB, wait a few milliseconds: with some numbers of connections, each request empties one.
    let returned_at_once_from_kib = 128;
    mimalloc::option_set(mi_option_arena_purge_immediate_size, returned_at_once_from_kib);
    mimalloc::option_set(mi_option_purge_delay, 1);
    fleetgate::main()
}
