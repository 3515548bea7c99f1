//! The plan of one Installation, as it is shown: the diffs, the steps in order, and the verdict.

use holdfast_planner::model::secret_values::SecretValues;
use holdfast_planner::{Change, Effect, Preview};
use serde::Serialize;

use crate::cli::{
    diff,
    output::{self, BAD, BOLD, BUSY, Exit, FAINT, GOOD, Line, NOTE, PLAIN},
};

/// The pods that are named for one step. `-o json` has them all.
const PODS: usize = 10;

#[derive(Serialize)]
pub struct Report {
    name: String,
    verdict: PlanResult,
    changes: Vec<Step>,
    refusals: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
enum PlanResult {
    Unchanged,
    Changed,
    Refused,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    /// Changes with the same number are made together.
    step: usize,
    action: Effect,
    object: String,
    pods: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kept_as: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    drift: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    diff: String,
}

impl Report {
    pub fn of(name: &str, preview: Preview, with_diffs: bool) -> Self {
        let secret = &preview.secret_values;
        let stages = preview.changes.chunk_by(|a, b| a.stage == b.stage);
        let changes = stages.zip(1..).flat_map(|(changes, step)| {
            (changes.iter()).map(move |change| Step::of(change, step, with_diffs, secret))
        });
        Self {
            name: name.into(),
            verdict: match (preview.refusals.is_empty(), preview.changes.is_empty()) {
                (false, _) => PlanResult::Refused,
                (_, false) => PlanResult::Changed,
                _ => PlanResult::Unchanged,
            },
            changes: changes.collect(),
            refusals: preview.refusals,
            warnings: preview.warnings,
        }
    }

    pub fn exit(&self) -> Exit {
        match self.verdict {
            PlanResult::Unchanged => Exit::Success,
            PlanResult::Changed => Exit::Changes,
            PlanResult::Refused => Exit::Stopped,
        }
    }

    /// What matters most comes last, where it stays on the screen.
    pub fn lines(&self) -> Vec<Line> {
        let mut lines: Vec<_> = self.changes.iter().flat_map(Step::diff_lines).collect();
        if !self.changes.is_empty() {
            let heading = output::heading(["STEP", "ACTION", "OBJECT", "EFFECT"]);
            let rows = self.changes.iter().flat_map(Step::rows);
            lines.extend(output::table([heading].into_iter().chain(rows).collect()));
            lines.push(Line::default());
        }
        let warnings = self.warnings.iter();
        lines.extend(warnings.map(|it| Line::of(BUSY, "warning: ").and(PLAIN, it)));
        let refusals = self.refusals.iter();
        lines.extend(refusals.map(|it| Line::of(BAD, "refused: ").and(PLAIN, it)));

        let (style, verdict) = match self.verdict {
            PlanResult::Unchanged => (GOOD, "no change".into()),
            PlanResult::Changed => (BUSY, self.tally()),
            PlanResult::Refused => (BAD, "refused, so nothing would be changed".into()),
        };
        lines.push(Line::of(BOLD, format!("Installation {}: ", self.name)).and(style, verdict));
        lines
    }

    fn tally(&self) -> String {
        let mut actions: Vec<_> = self.changes.iter().map(|step| step.action).collect();
        actions.sort();
        let counts = actions.chunk_by(|a, b| a == b);
        let counts: Vec<_> = counts
            .map(|run| format!("{} to {}", run.len(), verb(run[0])))
            .collect();
        let pods = match self.changes.iter().map(|step| step.pods.len()).sum() {
            0 if actions.contains(&Effect::Repair) => return counts.join(", "),
            0 => "no pod restarts".into(),
            1 => "1 pod restarts or stops".into(),
            count @ 2usize.. => format!("{count} pods restart or stop"),
        };
        format!("{}; {pods}", counts.join(", "))
    }
}

fn verb(effect: Effect) -> String {
    format!("{effect:?}").to_lowercase()
}

impl Step {
    fn of(change: &Change, step: usize, with_diff: bool, secret: &SecretValues) -> Self {
        let after = change.after.as_ref().filter(|_| with_diff);
        let diff =
            after.map(|after| diff::unified(change.before.as_ref(), after, change.known_kind));
        Self {
            step,
            action: change.effect,
            object: change.key.to_string(),
            pods: change.pods.clone(),
            held_by: change.held_by.clone(),
            event: change.event.clone(),
            kept_as: change.kept_as.clone(),
            drift: change.drift.clone(),
            diff: secret.redact(&diff.unwrap_or_default()),
        }
    }

    fn diff_lines(&self) -> Vec<Line> {
        if self.diff.is_empty() {
            return Vec::new();
        }
        let title = Line::of(BOLD, format!("{} {}", verb(self.action), self.object));
        let hunks = self.diff.lines().map(|line| match line.chars().next() {
            Some('+') => Line::of(GOOD, line),
            Some('-') => Line::of(BAD, line),
            Some('@') => Line::of(NOTE, line),
            _ => Line::of(PLAIN, line),
        });
        [title]
            .into_iter()
            .chain(hunks)
            .chain([Line::default()])
            .collect()
    }

    fn rows(&self) -> Vec<[Line; 4]> {
        let (style, fate) = match self.action {
            Effect::Create | Effect::Generate | Effect::Run => (GOOD, "restarts"),
            Effect::Adopt | Effect::Update | Effect::Repair => (BUSY, "restarts"),
            Effect::Replace => (BAD, "restarts"),
            Effect::Prune => (BAD, "stops"),
            Effect::Hold | Effect::Keep => (NOTE, "stops"),
        };
        let mut effects = Vec::from_iter(match self.action {
            Effect::Replace => Some("is deleted and created again".into()),
            Effect::Repair => self.drift.clone(),
            Effect::Run => self
                .event
                .as_ref()
                .map(|event| format!("is a {event} hook")),
            Effect::Keep => self
                .kept_as
                .as_deref()
                .map(|why| format!("is dropped, but {}", why.trim_start_matches("it "))),
            _ => self.held_by.as_ref().map(|by| format!("is in use by {by}")),
        });
        effects.extend(
            self.pods
                .iter()
                .take(PODS)
                .map(|pod| format!("{fate} {pod}")),
        );
        if self.pods.len() > PODS {
            effects.push(format!("and {} more", self.pods.len() - PODS));
        }

        let mut effects = effects.into_iter().map(|effect| Line::of(PLAIN, effect));
        let mut rows = vec![[
            Line::of(FAINT, self.step.to_string()),
            Line::of(style, verb(self.action)),
            Line::of(PLAIN, &self.object),
            effects.next().unwrap_or_default(),
        ]];
        rows.extend(effects.map(|it| [Line::default(), Line::default(), Line::default(), it]));
        rows
    }
}
