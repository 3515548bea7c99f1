//! `holdfast status`: a line for each Installation, the tree of one, or a rollout as it goes.

mod daemon_set;
mod summary;
mod tree;
mod watch;

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{
    Connection,
    output::{self, Exit, Output},
    session::{Operator, Session},
};
use summary::Summary;

#[derive(clap::Args)]
pub struct Status {
    /// The Installation whose objects to show [default: a line for each]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Follow it until it is Ready (exit code 0) or Stalled (3)
    #[arg(short, long, requires = "name")]
    watch: bool,
    /// Stop watching after this long, such as 90s or 10m, with exit code 4
    #[arg(long, value_name = "DURATION", requires = "watch", value_parser = timeout)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    operator: Operator,
}

fn timeout(text: &str) -> Result<Duration> {
    let duration = text.parse::<jiff::SignedDuration>().ok();
    let duration = duration.filter(|duration| duration.is_positive());
    let duration = duration.ok_or_else(|| anyhow::anyhow!("give a time such as 90s or 10m"))?;
    Ok(duration.unsigned_abs())
}

impl Status {
    pub async fn run(self, connection: Connection) -> Result<Exit> {
        let session = Session::open(&connection, &self.operator).await?;
        match &self.name {
            Some(name) if self.watch => {
                return watch::watch(&session, name, self.timeout, self.output).await;
            }
            Some(name) => tree::show(&session, name, self.output).await?,
            None => list(&session, self.output).await?,
        }
        // What has been shown may be long out of date, which a script must not miss.
        session.check_operator().await?;
        Ok(Exit::Success)
    }
}

async fn list(session: &Session, output: Output) -> Result<()> {
    let summaries: Vec<_> = session.list().await?.iter().map(Summary::of).collect();
    if summaries.is_empty() && output.format.is_none() {
        output::complain("note", "there are no Installations");
        return Ok(());
    }
    output.show(&json!({"items": summaries}), || {
        let heading = output::heading(["NAME", "STATE", "REASON", "REVISION", "AGE", "MESSAGE"]);
        let rows = summaries.iter().map(|it| it.row(session.cluster.api.now()));
        output::table([heading].into_iter().chain(rows).collect())
    })
}
