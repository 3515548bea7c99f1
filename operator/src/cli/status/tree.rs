//! `holdfast status NAME`: the blocker, and then every object with its health and its pods.

use anyhow::Result;
use holdfast_planner::{Blocker, ObjectHealth, ObjectStatus};
use serde::Serialize;

use super::{Summary, daemon_set};
use crate::cli::{
    output::{self, BAD, BOLD, BUSY, FAINT, GOOD, Line, NOTE, Output, PLAIN},
    session::{Session, in_plain_words},
};

/// The pods that are shown for one workload, the least well first. `-o json` has them all.
const PODS: usize = 10;

#[derive(Serialize)]
struct Tree<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    objects: &'a [ObjectStatus],
}

pub async fn show(session: &Session, name: &str, output: Output) -> Result<()> {
    let installation = session.get(name).await?;
    let summary = &Summary::of(&installation);
    // The tree is of what has been stored, so the sources are not read.
    let (unread, notes) = (
        Err(Blocker::Reading),
        holdfast_planner::SourceNotes::default(),
    );
    let branches = session
        .ask(&installation, &unread, &notes, holdfast_planner::tree)
        .await?;
    // Someone who may not see the objects is still told the blocker.
    if branches.is_ok() || output.format.is_none() {
        let objects = branches.as_deref().unwrap_or_default();
        let lines = || [head(summary), body(objects)].concat();
        output.show(&Tree { summary, objects }, lines)?;
    }
    branches.map(drop).map_err(in_plain_words)
}

fn head(summary: &Summary) -> Vec<Line> {
    let title = Line::of(BOLD, format!("Installation {}  ", summary.name))
        .then(summary.state_in_words())
        .and(PLAIN, format!("  revision {}", summary.revisions()));
    let blocker = Line::of(summary.state.style(), &summary.reason)
        .and(PLAIN, format!(": {}", summary.message));
    let mut lines = vec![title, blocker];
    lines.extend(summary.daemon_sets.iter().map(daemon_set::line));
    let untold = (summary.warnings.iter()).filter(|warning| !summary.message.contains(*warning));
    lines.extend(untold.map(|warning| Line::of(BUSY, "warning: ").and(PLAIN, warning)));
    lines
}

fn body(branches: &[ObjectStatus]) -> Vec<Line> {
    let fork = |last| if last { "└─ " } else { "├─ " };
    let mut rows = Vec::new();
    for (index, branch) in branches.iter().enumerate() {
        let last = index + 1 == branches.len();
        let name = Line::of(FAINT, fork(last)).and(PLAIN, &branch.object);
        rows.push(row(name, branch.health, &branch.message));

        let stem = |end| Line::of(FAINT, if last { "   " } else { "│  " }).and(FAINT, fork(end));
        for (index, pod) in branch.pods.iter().take(PODS).enumerate() {
            let mut name = stem(index + 1 == branch.pods.len()).and(PLAIN, &pod.name);
            if !pod.node.is_empty() {
                name = name.and(FAINT, " on ").and(PLAIN, &pod.node);
            }
            rows.push(row(name, pod.health, &pod.message));
        }
        if branch.pods.len() > PODS {
            let more = stem(true).and(FAINT, format!("and {} more", branch.pods.len() - PODS));
            rows.push([more, Line::default(), Line::default()]);
        }
    }
    output::table(rows)
}

fn row(name: Line, health: ObjectHealth, message: &str) -> [Line; 3] {
    let style = match health {
        ObjectHealth::Failed | ObjectHealth::Missing => BAD,
        ObjectHealth::Drifted | ObjectHealth::Waiting | ObjectHealth::Soaking => BUSY,
        ObjectHealth::Old | ObjectHealth::Held | ObjectHealth::Kept => NOTE,
        ObjectHealth::Healthy => GOOD,
    };
    let health = Line::of(style, format!("{health:?}"));
    [name, health, Line::of(PLAIN, message)]
}
