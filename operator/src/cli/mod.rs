//! The command line.

mod adopt;
mod connection;
mod diff;
mod files;
mod history;
mod logs;
mod output;
mod pack;
mod plan;
mod render;
mod rollback;
mod run;
mod runtime;
mod session;
mod show;
mod status;
mod steer;

use std::{env, path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::source::helm;
use connection::Connection;
use output::Exit;
use runtime::block_on;

/// Installs and upgrades cluster add-ons without breaking what is running.
#[derive(Parser)]
#[command(name = "holdfast", version)]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator, in a pod or from a kubeconfig
    Run(run::Run),
    /// Wrap manifests as an Installation, on standard output
    Pack(pack::Pack),
    /// Show what applying an Installation would do, and write nothing
    #[command(after_help = "Exit code: 0 no change, 2 changes, 3 refused, 1 no plan could be made")]
    Plan(plan::Plan),
    /// Print an Installation's objects, with no cluster
    Render(render::Render),
    /// Print the Installation that takes over what another tool has installed
    #[command(subcommand)]
    Adopt(adopt::Adopt),
    #[command(name = helm::KEEP, hide = true)]
    Keep,
    /// Show how Installations stand, or follow a rollout
    Status(status::Status),
    /// List the revisions of an Installation
    History(history::History),
    /// Print the manifests of a stored revision, without the values of Secrets
    Show(show::Show),
    /// Print the last lines and the Events of the pods and Jobs that failed a revision
    Logs(logs::Logs),
    /// Go back to an earlier revision at once, and stay there until the input changes
    Rollback(rollback::Rollback),
    /// Hold back an Installation's changes and repairs
    Suspend(steer::Steer),
    /// Undo `suspend`
    Resume(steer::Steer),
    /// Ask for another try of a revision that has failed
    Retry(steer::Steer),
    /// Let an upgrade go on past its canaries
    Promote(steer::Promote),
    /// Print the script that completes commands in a shell
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
}

/// Runs the `holdfast` command with the arguments of this process.
pub fn main() -> ExitCode {
    let exit = match parse() {
        Ok(cli) => cli.run().unwrap_or_else(|error| {
            output::complain("error", error);
            Exit::Error
        }),
        // clap would exit with 2, and a script would take a mistyped `plan` for one with changes.
        Err(usage) => {
            usage.print().ok();
            match usage.use_stderr() {
                true => Exit::Error,
                false => Exit::Success,
            }
        }
    };
    exit.into()
}

fn parse() -> Result<Cli, clap::Error> {
    let mut command = Cli::command();
    let program = env::args_os().next().unwrap_or_default();
    if Path::new(&program).ends_with("kubectl-holdfast") {
        command = command.bin_name("kubectl holdfast");
    }
    Cli::from_arg_matches(&command.try_get_matches()?)
}

impl Cli {
    fn run(self) -> anyhow::Result<Exit> {
        let connection = self.connection;
        match self.command {
            Command::Run(run) => block_on(run.run(connection)).map(|()| Exit::Success),
            Command::Pack(pack) => pack.run().map(|()| Exit::Success),
            Command::Plan(plan) => block_on(plan.run(connection)),
            Command::Render(render) => block_on(render.run()).map(|()| Exit::Success),
            Command::Adopt(adopt) => block_on(adopt.run(connection)).map(|()| Exit::Success),
            Command::Keep => Ok(helm::keep().map(|()| Exit::Success)?),
            Command::Status(status) => block_on(status.run(connection)),
            Command::History(history) => block_on(history.run(connection)),
            Command::Show(show) => block_on(show.run(connection)).map(|()| Exit::Success),
            Command::Logs(logs) => block_on(logs.run(connection)).map(|()| Exit::Success),
            Command::Rollback(rollback) => block_on(rollback.run(connection)),
            Command::Suspend(steer) => block_on(steer.suspend(connection)),
            Command::Resume(steer) => block_on(steer.resume(connection)),
            Command::Retry(steer) => block_on(steer.retry(connection)),
            Command::Promote(promote) => block_on(promote.run(connection)),
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "holdfast", &mut script);
                output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)
            }
        }
    }
}
