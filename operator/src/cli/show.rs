//! `holdfast show`: the manifests of a stored revision.

use anyhow::{Result, anyhow};
use holdfast_crds::{InstallationStatus, RevisionRef};

use super::{
    Connection, diff, output,
    session::{Operator, Session, in_plain_words, stored_revision},
};
use crate::writer::Store;

#[derive(clap::Args)]
pub struct Show {
    /// The Installation
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// A number from `holdfast history` [default: the last healthy revision, or else the first install's]
    #[arg(long, value_name = "N")]
    revision: Option<i64>,
    #[command(flatten)]
    operator: Operator,
}

impl Show {
    pub async fn run(self, connection: Connection) -> Result<()> {
        let session = Session::open(&connection, &self.operator).await?;
        let installation = session.get(&self.name).await?;
        let at = self.choose(&installation.stored.status)?;
        let loaded = Store::of(&session.cluster)
            .load(&installation.live.uid, &at)
            .await;
        let revision = loaded
            .map_err(|it| session.explain(it))?
            .map_err(in_plain_words)?;
        output::print(&diff::stream(&revision))
    }

    fn choose(&self, status: &InstallationStatus) -> Result<RevisionRef> {
        let usual = status.current.as_ref().or(status.target.as_ref());
        let number = self.revision.or(usual.map(|it| it.number));
        let number = number.ok_or_else(|| anyhow!("{} has no revision yet", self.name))?;
        stored_revision(&self.name, status, number)
    }
}
