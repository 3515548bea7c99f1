//! A real cap on a process's memory, as a container's limit is. It needs root.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use holdfast_e2e::Process;

/// A cgroup with one process, which is killed when this is dropped.
pub struct MemoryCap<'a> {
    cgroup: PathBuf,
    process: &'a Process,
}

impl<'a> MemoryCap<'a> {
    pub fn put_on(process: &'a Process, bytes: u64) -> Result<Self> {
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let (parent, limit) = match own.lines().find_map(|it| it.split_once(":memory:")) {
            Some((_, path)) => (
                format!("/sys/fs/cgroup/memory{path}"),
                "memory.limit_in_bytes",
            ),
            None => ("/sys/fs/cgroup".into(), "memory.max"),
        };
        let cgroup = PathBuf::from(parent).join(format!("holdfast-{}", process.pid()));
        fs::create_dir(&cgroup).context("only root can cap the operator's memory")?;
        let cap = Self { cgroup, process };
        fs::write(cap.cgroup.join(limit), bytes.to_string())?;
        fs::write(cap.cgroup.join("cgroup.procs"), process.pid().to_string())?;
        Ok(cap)
    }
}

impl Drop for MemoryCap<'_> {
    fn drop(&mut self) {
        self.process.kill();
        let _ = fs::remove_dir(&self.cgroup);
    }
}
