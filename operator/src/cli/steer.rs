//! `suspend`, `resume`, `retry` and `promote`: one patch of the Installation each.

use anyhow::{Result, bail, ensure};
use holdfast_crds::Promotion;
use holdfast_planner::{Phase, model::labels};
use serde_json::{Value, json};

use super::{
    Connection,
    output::{self, Exit, Line, PLAIN},
    session::{Installation, Operator, Session},
};

#[derive(clap::Args)]
pub struct Steer {
    /// The Installation
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    #[command(flatten)]
    operator: Operator,
}

#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    steer: Steer,
    /// Fail unless this is the revision that is being rolled out
    #[arg(long, value_name = "NUMBER")]
    revision: Option<i64>,
}

impl Steer {
    pub async fn suspend(self, connection: Connection) -> Result<Exit> {
        let session = Session::open(&connection, &self.operator).await?;
        let patch = json!({"spec": {"suspend": true}});
        session.patch(&self.name, patch).await?;
        self.confirm(&session, "is suspended").await
    }

    pub async fn resume(self, connection: Connection) -> Result<Exit> {
        let session = Session::open(&connection, &self.operator).await?;
        let patch = json!({"spec": {"suspend": null}});
        session.patch(&self.name, patch).await?;
        self.confirm(&session, "is resumed").await
    }

    pub async fn retry(self, connection: Connection) -> Result<Exit> {
        let session = Session::open(&connection, &self.operator).await?;
        let patch = annotation(labels::RETRY, session.cluster.api.now());
        warn_if_suspended(&session.patch(&self.name, patch).await?);
        self.confirm(&session, "will be tried again").await
    }

    async fn confirm(&self, session: &Session, what: &str) -> Result<Exit> {
        let line = Line::of(PLAIN, format!("Installation {} {what}", self.name));
        output::print_lines(&[line])?;
        session.warn_if_stopped().await;
        Ok(Exit::Success)
    }
}

impl Promote {
    pub async fn run(self, connection: Connection) -> Result<Exit> {
        let name = &self.steer.name;
        let session = Session::open(&connection, &self.steer.operator).await?;
        let stored = session.get(name).await?.stored;
        let (status, spec) = (&stored.status, stored.spec.as_ref().ok());
        let upgrading = Phase::of(status) == Phase::Upgrading;
        let Some(target) = status.target.as_ref().filter(|_| upgrading) else {
            bail!("Installation {name} has no upgrade to promote; see `holdfast status {name}`");
        };
        let number = target.number;
        ensure!(
            spec.is_none_or(|spec| spec.upgrade.nodes.promotion == Promotion::Manual),
            "Installation {name} needs no promotion, as upgrade.nodes.promotion is not Manual"
        );
        if let Some(meant) = self.revision.filter(|meant| *meant != number) {
            bail!("Installation {name} is rolling out revision {number}, not {meant}");
        }
        let patch = annotation(labels::PROMOTE, number);
        warn_if_suspended(&session.patch(name, patch).await?);
        let what = format!("may take revision {number} past its canaries");
        self.steer.confirm(&session, &what).await
    }
}

pub fn annotation(key: &str, value: impl ToString) -> Value {
    json!({"metadata": {"annotations": {key: value.to_string()}}})
}

pub fn warn_if_suspended(installation: &Installation) {
    if installation.is_suspended() {
        let name = installation.name();
        let why = format!("it is suspended, so nothing happens until `holdfast resume {name}`");
        output::complain("warning", why);
    }
}
