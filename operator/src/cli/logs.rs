//! `holdfast logs`: what was saved of the pods and Jobs that failed a revision.

use std::fmt::Write;

use anyhow::{Result, anyhow};
use holdfast_crds::InstallationStatus;
use holdfast_planner::model::text;

use super::{
    Connection, output,
    session::{Operator, Session, in_plain_words, stored_revision},
};
use crate::writer::logs::{self, Saved};

#[derive(clap::Args)]
pub struct Logs {
    /// The Installation
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// A number from `holdfast history` [default: the last revision that failed]
    #[arg(long, value_name = "N")]
    revision: Option<i64>,
    #[command(flatten)]
    operator: Operator,
}

impl Logs {
    pub async fn run(self, connection: Connection) -> Result<()> {
        let (name, session) = (
            &self.name,
            Session::open(&connection, &self.operator).await?,
        );
        let installation = session.get(name).await?;
        let status = &installation.stored.status;
        let number = self.revision.or(last_failed(status));
        let number = number.ok_or_else(|| {
            anyhow!(
                "no stored revision of {name} has failed; `kubectl logs` shows the pods that run"
            )
        })?;
        let at = stored_revision(name, status, number)?;
        let saved = logs::load(&session.cluster, &installation.live.uid, &at)
            .await
            .map_err(in_plain_words)?;
        let saved = saved.ok_or_else(|| anyhow!("no logs were saved for revision {number} of {name}; that is done when a revision fails"))?;
        let cause = status
            .revisions
            .iter()
            .find(|it| it.number == number)
            .and_then(|it| it.failure.as_ref());
        let mut page = format!(
            "Revision {number} of {name}{}\n",
            cause.map(|it| format!(": {it}")).unwrap_or_default()
        );
        if saved.is_empty() {
            page += "\nIt had no pod or Job of its own.\n";
        }
        for object in &saved {
            describe(&mut page, object)?;
        }
        output::print(&text::escaped(&page))
    }
}

/// A first install that fails stays the target, with no failure on record.
fn last_failed(status: &InstallationStatus) -> Option<i64> {
    let failed = status
        .revisions
        .iter()
        .rfind(|it| it.failure.is_some())
        .map(|it| it.number);
    failed.or(status
        .target
        .as_ref()
        .filter(|_| status.current.is_none())
        .map(|it| it.number))
}

fn describe(page: &mut String, saved: &Saved) -> std::fmt::Result {
    let place = if saved.node.is_empty() {
        ""
    } else {
        " on node "
    };
    writeln!(page, "\n== {}{place}{}", saved.object, saved.node)?;
    for log in &saved.containers {
        let run = if log.previous {
            ", before its last restart"
        } else {
            ""
        };
        writeln!(
            page,
            "-- container {}{run}\n{}",
            log.container,
            log.text.trim_end()
        )?;
    }
    if !saved.events.is_empty() {
        writeln!(page, "-- events\n{}", saved.events.join("\n"))?;
    }
    Ok(())
}
