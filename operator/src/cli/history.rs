//! `holdfast history`: the stored revisions of an Installation, and what became of each.

use anyhow::Result;
use holdfast_crds::{InstallationStatus, RevisionRecord, RevisionRef};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::{
    Connection,
    output::{self, BAD, BUSY, Exit, GOOD, Line, Output, PLAIN},
    session::{Operator, Session},
};

#[derive(clap::Args)]
pub struct History {
    /// The Installation
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Serialize)]
struct Entry<'a> {
    state: State,
    #[serde(flatten)]
    record: &'a RevisionRecord,
}

#[derive(Clone, Copy, Debug, Serialize)]
enum State {
    Current,
    Progressing,
    Failed,
    Superseded,
}

impl History {
    pub async fn run(self, connection: Connection) -> Result<Exit> {
        let session = Session::open(&connection, &self.operator).await?;
        let stored = session.get(&self.name).await?.stored;
        let records = stored.status.revisions.iter();
        let entries: Vec<_> = records.map(|r| Entry::of(&stored.status, r)).collect();
        self.output.show(&json!({"items": entries}), || {
            let heading =
                output::heading(["REVISION", "STATE", "AGE", "DIGEST", "CHART", "FAILURE"]);
            let rows = entries.iter().map(|it| it.row(session.cluster.api.now()));
            output::table([heading].into_iter().chain(rows).collect())
        })?;
        session.warn_if_stopped().await;
        Ok(Exit::Success)
    }
}

impl<'a> Entry<'a> {
    fn of(status: &InstallationStatus, record: &'a RevisionRecord) -> Self {
        let is = |at: &Option<RevisionRef>| at.as_ref().is_some_and(|r| r.number == record.number);
        let state = if is(&status.current) {
            State::Current
        } else if is(&status.target) && status.failure.is_none() {
            State::Progressing
        } else if record.failure.is_some() {
            State::Failed
        } else {
            State::Superseded
        };
        Self { state, record }
    }

    fn row(&self, now: Timestamp) -> [Line; 6] {
        let Self { state, record } = self;
        let style = match state {
            State::Current => GOOD,
            State::Progressing => BUSY,
            State::Failed => BAD,
            State::Superseded => PLAIN,
        };
        let age = (record.recorded.as_ref()).map(|at| output::age(now.duration_since(at.0)));
        [
            Line::of(PLAIN, record.number.to_string()),
            Line::of(style, format!("{state:?}")),
            Line::of(PLAIN, age.unwrap_or_default()),
            Line::of(PLAIN, format!("{:.19}", record.digest)),
            Line::of(
                PLAIN,
                Vec::from_iter(
                    record
                        .charts
                        .iter()
                        .map(|it| format!("{}-{}", it.name, it.version)),
                )
                .join(","),
            ),
            Line::of(PLAIN, record.failure.as_deref().unwrap_or_default()),
        ]
    }
}
