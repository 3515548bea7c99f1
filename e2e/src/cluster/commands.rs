//! Running `kubectl`, `holdfast` and other programs against a cluster.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::Cluster;
use crate::{Invocation, Process, holdfast_binary, programs};

impl Cluster {
    /// Any program, as the cluster's administrator, with a home folder of its own.
    pub fn command(&self, program: impl AsRef<Path>) -> Invocation {
        let mut command = self.sandbox.command(program);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", self.dir());
        for folder in [
            "XDG_CACHE_HOME",
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
            "KUBECACHEDIR",
        ] {
            command.env_remove(folder);
        }
        Invocation::new(command)
    }

    /// One of the pinned programs, such as `kubectl`, `helm` or `kustomize`.
    pub async fn program(&self, name: &str) -> Invocation {
        self.command(programs::path(name).await)
    }

    /// A `holdfast` subcommand, with the pinned Helm first on its `PATH`.
    pub fn holdfast(&self, args: &[&str]) -> Invocation {
        self.command(holdfast_binary())
            .env("PATH", path_with(&[pinned("helm")]))
            .args(args)
    }

    /// A file that a shell can `source`, to have `holdfast`, `kubectl` and `helm` for this cluster.
    pub fn shell_setup(&self) -> PathBuf {
        let programs = [holdfast_binary(), pinned("kubectl"), pinned("helm")];

        let quoted = |it: &OsStr| it.to_string_lossy().replace('\'', r"'\''");
        let (kubeconfig, path) = (
            quoted(self.kubeconfig().as_os_str()),
            quoted(&path_with(&programs)),
        );
        self.write_file(
            "env",
            format!("export KUBECONFIG='{kubeconfig}' PATH='{path}'\n"),
        )
    }

    /// The output of a `kubectl` command that must succeed.
    pub async fn kubectl(&self, args: &[&str]) -> String {
        self.program("kubectl").await.args(args).success().await
    }

    /// `kubectl apply --server-side` of YAML or JSON.
    pub async fn kubectl_apply(&self, manifests: &str) -> String {
        let kubectl = self.program("kubectl").await;
        kubectl
            .args(["apply", "--server-side", "--filename=-"])
            .stdin(manifests)
            .success()
            .await
    }

    /// Runs a command in the background, with no input. `name` names its log.
    pub fn spawn(&self, name: &str, mut invocation: Invocation) -> Process {
        self.sandbox.spawn(name, &mut invocation.command)
    }
}

fn pinned(name: &str) -> PathBuf {
    programs::fetch(name).unwrap_or_else(|error| panic!("{error:#}"))
}

/// The `PATH`, with the folders of these programs first.
fn path_with(programs: &[PathBuf]) -> OsString {
    let rest = env::var_os("PATH").unwrap_or_default();
    let folders = programs.iter().filter_map(|it| Some(it.parent()?.into()));
    env::join_paths(folders.chain(env::split_paths(&rest))).expect("they were a PATH")
}
