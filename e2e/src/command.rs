//! Running a program to its end, and what it printed.

use std::{
    ffi::OsStr,
    path::Path,
    process::{Command, Stdio},
};

use tokio::io::AsyncWriteExt;

use crate::wait::in_time;

/// A command that has yet to be run.
#[must_use]
pub struct Invocation {
    pub(crate) command: Command,
    stdin: Vec<u8>,
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Invocation {
    pub fn new(command: Command) -> Self {
        Self {
            command,
            stdin: Vec::new(),
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// Runs it to its end, whatever the exit code.
    pub async fn output(self) -> Output {
        let name = self.describe();
        let mut child = tokio::process::Command::from(self.command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let mut pipe = child.stdin.take().expect("it was piped");
        // A program may exit without reading its input.
        let feed = async move { pipe.write_all(&self.stdin).await.ok() };
        let (_, output) =
            in_time(&name, futures::future::join(feed, child.wait_with_output())).await;
        let output = output.expect("it is our child");
        Output {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Its standard output. Panics unless it exits with 0.
    pub async fn success(self) -> String {
        let name = self.describe();
        let Output {
            code,
            stdout,
            stderr,
        } = self.output().await;
        assert!(
            code == Some(0),
            "{name} exited with {code:?}:\n{stdout}{stderr}"
        );
        stdout
    }

    fn describe(&self) -> String {
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        format!(
            "`{}`",
            words
                .map(OsStr::to_string_lossy)
                .collect::<Vec<_>>()
                .join(" ")
        )
    }
}
