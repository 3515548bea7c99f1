//! `holdfast rollback`: asks the operator to go back, and reports its answer.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use holdfast_crds::InstallationStatus;
use holdfast_planner::{
    Phase,
    model::{labels, warning::FROM_ROLLBACK},
    previous_revision,
};
use tokio::time::sleep;

use super::{
    Connection,
    output::{self, Exit, Line, PLAIN},
    session::{Operator, Session, stored_revision},
    steer::{annotation, warn_if_suspended},
};

const LOOKS: u32 = 60;
const PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Rollback {
    /// The Installation
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// A number from `holdfast history` [default: the last healthy revision before the newest]
    #[arg(long, value_name = "N")]
    to: Option<i64>,
    #[command(flatten)]
    operator: Operator,
}

impl Rollback {
    pub async fn run(self, connection: Connection) -> Result<Exit> {
        let (name, session) = (
            &self.name,
            Session::open(&connection, &self.operator).await?,
        );
        let stored = session.get(name).await?.stored;
        let number = self.to.map_or_else(|| self.usual(&stored.status), Ok)?;
        stored_revision(name, &stored.status, number)?;
        let probation = stored
            .status
            .probation
            .as_ref()
            .filter(|it| number <= it.previous);
        if let Some(migration) = probation.and_then(|it| it.migration.as_ref()) {
            output::complain(
                "warning",
                format!("{migration}, and a rollback does not undo what that did to data"),
            );
        }
        let request = format!("{number}@{}", session.cluster.api.now());
        let asked = session
            .patch(name, annotation(labels::ROLLBACK, &request))
            .await?;
        warn_if_suspended(&asked);
        let answer = if asked.is_suspended() {
            None
        } else {
            self.answer(&session, &request).await?
        };
        let is_unheard = answer.is_none() && !asked.is_suspended();
        let what = match answer {
            Some(Err(refusal)) => bail!("the rollback of {name} is {refusal}"),
            Some(Ok(())) => format!(
                "is going back to revision {number}, and stays there until its input changes or `holdfast retry {name}`; follow it with `holdfast status {name} --watch`"
            ),
            None => format!(
                "is asked to go back to revision {number}, and the operator has yet to answer"
            ),
        };
        output::print_lines(&[Line::of(PLAIN, format!("Installation {name} {what}"))])?;
        Ok(if is_unheard {
            Exit::TimedOut
        } else {
            Exit::Success
        })
    }

    /// A command that is run twice must not go back twice.
    fn usual(&self, status: &InstallationStatus) -> Result<i64> {
        let name = &self.name;
        let current = status.current.as_ref().map(|it| it.number);
        let current = current.ok_or_else(|| {
            anyhow!("no revision of {name} has been healthy, so there is none to go back to")
        })?;
        match Phase::of(status) {
            Phase::Upgrading | Phase::Halted => Ok(current),
            Phase::Steady if status.failure.is_none() => previous_revision(status).map(|it| it.number).ok_or_else(|| anyhow!("{name} has no healthy revision before {current}; `holdfast history {name}` lists those that are stored")),
            _ => bail!("{name} has already turned back to revision {current}; to go further, name a revision of `holdfast history {name}` with --to"),
        }
    }

    async fn answer(&self, session: &Session, request: &str) -> Result<Option<Result<(), String>>> {
        if let Err(error) = session.check_operator().await {
            output::complain("warning", error);
            return Ok(None);
        }
        for _ in 0..LOOKS {
            let status = &session.get(&self.name).await?.stored.status;
            if status.ledger.rollback.as_deref() == Some(request) {
                let refusal = status
                    .warnings
                    .iter()
                    .find_map(|it| it.strip_prefix(FROM_ROLLBACK));
                return Ok(Some(refusal.map_or(Ok(()), |it| Err(it.into()))));
            }
            sleep(PAUSE).await;
        }
        Ok(None)
    }
}
