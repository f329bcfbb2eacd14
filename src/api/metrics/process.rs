//! The metrics that Prometheus's own clients give of their process, under the same names.

use super::Families;

impl Families {
    /// Blocks, since counting the open files can take a look at each.
    #[cfg(target_os = "linux")]
    pub(super) fn of_process() -> anyhow::Result<Self> {
        use procfs::process::Process;

        let process = Process::myself()?;
        let stat = process.stat()?;
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        let mut all = Self::default();
        let cpu = super::Value::Seconds(seconds(stat.utime + stat.stime));
        all.add("cpu_seconds", "Time on a core, in the program and in the kernel.", &[], cpu);
        let started_at = procfs::boot_time_secs()? as f64 + seconds(stat.starttime);
        for (name, help, level) in [
            ("resident_memory_bytes", "Memory in use.", (stat.rss * procfs::page_size()) as f64),
            ("virtual_memory_bytes", "Address space in use.", stat.vsize as f64),
            ("open_fds", "Open files and connections.", process.fd_count()? as f64),
            ("max_fds", "The limit on open files and connections.", rlimit::Resource::NOFILE.get_soft()? as f64),
            ("threads", "Threads.", stat.num_threads as f64),
            ("start_time_seconds", "When the process started.", started_at),
        ] {
            all.gauge(name, help, &[], level);
        }
        Ok(all)
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn of_process() -> anyhow::Result<Self> {
        Ok(Self::default())
    }
}
