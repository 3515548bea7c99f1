//! Processes and files that cannot outlive their test.
//!
//! Everything a cluster starts joins one process group. A janitor outside that group holds a pipe
//! from the test, and kills the group and removes the files when the pipe closes. So the clean-up
//! is the same for a pass, a panic, Ctrl-C and SIGKILL.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::eventually;

pub(crate) struct Sandbox {
    pub dir: PathBuf,
    /// On tmpfs where there is one.
    pub memory_dir: PathBuf,
    /// Keeps the process group in being while its other members come and go.
    anchor: Child,
    janitor: Child,
}

impl Sandbox {
    pub fn new() -> Self {
        let mut folders = tempfile::Builder::new();
        folders.prefix("holdfast-");
        let dir = folders.tempdir().expect("a temporary folder").keep();
        let memory_dir = folders
            .tempdir_in("/dev/shm")
            .map_or_else(|_| dir.clone(), |dir| dir.keep());
        let detached = |command: &mut Command| {
            let command = command.process_group(0).stdin(Stdio::piped());
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .expect("a shell and coreutils")
        };
        let anchor = detached(&mut Command::new("cat"));
        let janitor = detached(
            Command::new("sh")
                .args(["-c", include_str!("janitor.sh"), "janitor"])
                .arg(anchor.id().to_string())
                .args([&dir, &memory_dir]),
        );
        Self {
            dir,
            memory_dir,
            anchor,
            janitor,
        }
    }

    /// A command that dies with the sandbox.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.process_group(Pid::from_child(&self.anchor).as_raw_nonzero().get());
        // Inside a pod, these would lead a client to that pod's cluster.
        command
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env_remove("KUBERNETES_SERVICE_PORT");
        for proxy in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command
    }

    /// Starts `command` with its output appended to `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = self.dir.join(format!("{name}.log"));
        let file = || {
            File::options()
                .create(true)
                .append(true)
                .open(&log)
                .expect("a log file")
        };
        let child = command
            .stdin(Stdio::null())
            .stdout(file())
            .stderr(file())
            .spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Process {
            name: name.to_owned(),
            child: Mutex::new(child),
            log,
        }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().expect("it is inside the sandbox"))
            .and_then(|()| fs::write(&path, content))
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.janitor.wait();
        let _ = self.anchor.wait();
    }
}

/// A running program, killed when this is dropped.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        // Once reaped, its id may belong to another process.
        self.assert_running();
        kill_process(Pid::from_child(&self.child.lock().unwrap()), signal)
            .expect("it is our child");
    }

    /// SIGKILL, returning once it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child
            .lock()
            .unwrap()
            .try_wait()
            .expect("it is our child")
    }

    pub async fn wait_exit(&self) -> ExitStatus {
        let what = format!("{} to exit", self.name);
        eventually(&what, async || {
            self.exit_status().ok_or_else(|| tail(&self.log(), 5))
        })
        .await
    }

    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!(
                "{} ended with {status}:\n{}",
                self.name,
                tail(&self.log(), 20)
            );
        }
    }

    fn mib(&self, file: &str, field: &str) -> f64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.pid())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(field));
        let kib: f64 = line.unwrap().trim_end_matches("kB").trim().parse().unwrap();
        kib / 1024.0
    }

    /// The most memory that it has had resident.
    pub fn peak_mib(&self) -> f64 {
        self.mib("status", "VmHWM:")
    }

    pub fn resident_mib(&self) -> f64 {
        self.mib("status", "VmRSS:")
    }

    /// Its resident memory, with a page that processes share divided among them.
    pub fn proportional_mib(&self) -> f64 {
        self.mib("smaps_rollup", "Pss:")
    }

    /// Its processor time, user and system, with that of threads that have ended.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap();
        let (_, after_name) = stat.rsplit_once(") ").unwrap();
        let ticks = after_name.split(' ').skip(11).take(2);
        let ticks: f64 = ticks.map(|it| it.parse::<f64>().unwrap()).sum();
        ticks / rustix::param::clock_ticks_per_second() as f64
    }

    /// All that it has written to standard output and standard error.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
