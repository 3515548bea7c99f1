//! `holdfast plan`: what applying a file would do, by the operator's own code. It writes nothing.

mod report;

use std::path::PathBuf;

use anyhow::Result;
use holdfast_planner::{
    Blocker, Preview,
    model::object::json::{self, Json},
};
use serde_json::{Value, json};

use super::{
    Connection,
    adopt::has_a_null,
    files::Files,
    output::{Exit, Line, Output},
    session::{self, Denial, INSTALLATIONS, Installation, Operator, Session},
};
use crate::{
    client::Request,
    controller::{self, Input, Reading},
    source,
};

use report::Report;

#[derive(clap::Args)]
pub struct Plan {
    /// Files or folders with Installations, such as the output of `pack`, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    /// Show the steps, and not what changes inside each object
    #[arg(long)]
    no_diff: bool,
    /// The folder that has one folder for each `bundle` source
    #[arg(long, value_name = "DIR", default_value = "/bundles")]
    bundle_dir: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    operator: Operator,
}

impl Plan {
    pub async fn run(self, connection: Connection) -> Result<Exit> {
        let files = Files::read(&self.paths)?;
        let session = Session::open(&connection, &self.operator).await?;
        let mut reports = Vec::new();
        for manifest in &files.installations {
            let preview = match dry_run_apply(&session, manifest).await? {
                Ok(installation) => self.preview(&session, &files, &installation).await?,
                Err(refusal) => Preview::refused(refusal),
            };
            let name = manifest.text("/metadata/name");
            reports.push(Report::of(name, preview, !self.no_diff));
        }
        self.output.show(&json!({"items": reports}), || {
            let each: Vec<_> = reports.iter().map(Report::lines).collect();
            each.join(&Line::default())
        })?;
        session.warn_if_stopped().await;
        let exits = reports.iter().map(Report::exit);
        Ok(exits.max().unwrap_or(Exit::Success))
    }

    async fn preview(
        &self,
        session: &Session,
        files: &Files,
        installation: &Installation,
    ) -> Result<Preview> {
        let spec = (installation.stored.spec.clone()).map_err(|what| {
            anyhow::anyhow!("this holdfast does not understand {what}; use a newer one")
        })?;
        let bundle_dir = self.bundle_dir.clone();
        anyhow::ensure!(
            bundle_dir.is_dir() || !spec.sources.iter().any(holdfast_planner::is_in_image),
            "a bundle source is inside the operator's image; give --bundle-dir a folder with the same bundles"
        );
        let settings = source::Settings { bundle_dir };
        let reading = Reading {
            installation: &installation.live,
            stored: &installation.stored,
            given: files.holders.clone(),
            renders: Vec::new(),
            at_hand: Default::default(),
        };
        let Input { wanted, notes, .. } =
            controller::load(&session.cluster, &settings, &spec, reading).await;
        let answer = session.ask(installation, &wanted, &notes, holdfast_planner::preview);
        let mut preview = match answer.await? {
            Ok(preview) => preview,
            // These say nothing of the revision, only that we could not look.
            Err(
                blocker @ (Blocker::SourceUnavailable(_)
                | Blocker::Unreadable { .. }
                | Blocker::ApiUnavailable { .. }
                | Blocker::RevisionUnreadable { .. }),
            ) => return Err(session::in_plain_words(blocker)),
            Err(blocker) => Preview::refused(blocker),
        };

        let charts = spec.sources.iter().filter_map(|it| it.helm.as_ref());
        if charts.flat_map(|it| it.values.values()).any(has_a_null) {
            let warning = "`values` has a null, which client-side `kubectl apply` drops; use --server-side, or valuesFrom";
            preview.warnings.push(warning.into());
        }

        // The dry runs are the caller's, and what the caller may not do the operator well may.
        let account = (spec.service_account.as_ref())
            .map(|it| format!("system:serviceaccount:{}:{}", it.namespace, it.name));
        // A revert's failed dry runs are warnings.
        let findings = || preview.refusals.iter().chain(&preview.warnings);
        let mut denials = findings().filter_map(|it| Denial::within(it));
        if let Some(denial) = denials.find(|denial| Some(&denial.user) != account.as_ref()) {
            return Err(denial.into());
        }
        let escalates = |it: &String| it.contains("attempting to grant RBAC permissions");
        anyhow::ensure!(
            account.is_some() || !findings().any(escalates),
            "you may not grant the rights that these roles hold, so their dry run tells nothing; plan as a user who may"
        );
        // A later Installation of the same file cannot have these objects too.
        if let Some(wanted) = wanted.ok().filter(|_| preview.refusals.is_empty()) {
            let keys: Vec<_> = wanted.objects.keys().cloned().collect();
            session.cluster.claims.keep(installation.name(), &keys);
        }
        Ok(preview)
    }
}

/// The Installation as the apiserver would store it, with its defaults and its present status, or
/// why the apiserver would not.
async fn dry_run_apply(
    session: &Session,
    manifest: &Value,
) -> Result<Result<Installation, String>> {
    let path = session::path(manifest.text("/metadata/name"));
    let mut body = manifest.clone();
    // What `kubectl get` adds to an object is no part of what is asked for.
    body.set("/metadata", json!({}));
    body.unset("/status");
    for field in [
        "/metadata/name",
        "/metadata/labels",
        "/metadata/annotations",
    ] {
        if let Some(value) = manifest.pointer(field).filter(|value| !value.is_null()) {
            body.set(field, value.clone());
        }
    }
    let request = match session.send(Request::get(&path)).await? {
        None => Request::post(INSTALLATIONS.into(), &body),
        Some(mut live) => {
            // `holdfast suspend` set it, so an apply that does not mention it leaves it.
            live.unset("/spec/suspend");
            body.set(
                "/spec",
                json::merge_patch(live.at("/spec"), manifest.at("/spec")),
            );
            Request::merge(path, &body)
        }
    };
    let request = (request.query("dryRun", "All")).query("fieldValidation", "Strict");
    match session.cluster.api.json(request).await {
        Ok(stored) => Ok(Ok(Installation::read(&stored))),
        Err(error) if matches!(error.code(), Some(400 | 413 | 422)) => {
            Ok(Err(without_quoted_object(&error.to_string())))
        }
        Err(error) => Err(session.explain(error)),
    }
}

/// The refusal of a patch quotes the whole patched object, whose inline sources may hold Secrets.
fn without_quoted_object(message: &str) -> String {
    let start = message.rfind("strict decoding error");
    message[start.unwrap_or(0)..].into()
}
