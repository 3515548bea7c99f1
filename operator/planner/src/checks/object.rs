//! What the add-on's objects say of themselves: by a check's CEL expressions, or else by kstatus.

use std::sync::{Arc, LazyLock};

use cel::{Env, ExecutionError, Program, RuntimeOptions};
use holdfast_crds::ObjectCheck;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::not_passed;
use crate::{
    Blocker, Fact,
    context::{Context, Step},
    model::{
        blocker::CheckState,
        object::{Manifest, Matcher},
        observed::{Live, ResourceState, Summary},
        revision::Revision,
    },
};

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(RuntimeOptions::default().with_max_iterations(100_000));
    Arc::new(env)
});

/// The parser and the interpreter recurse with the expression, and an overflow would end the operator.
const STACK: usize = 128 << 20;

const VARIABLES: [&str; 3] = ["metadata", "spec", "status"];

/// Why an expression is neither true nor false. It quotes no value of the object.
enum Undecided {
    NoField(String),
    Unknown(String),
    NotBoolean,
    Other,
}

fn evaluate(program: &Program, object: &Value) -> Result<bool, Undecided> {
    let mut variables = cel::Context::with_env(ENV.clone());
    for name in VARIABLES {
        variables
            .add_variable(name, object.get(name).unwrap_or(&json!({})))
            .map_err(|_| Undecided::Other)?;
    }
    match stacker::grow(STACK, || program.execute(&variables)) {
        Ok(cel::Value::Bool(holds)) => Ok(holds),
        Ok(_) => Err(Undecided::NotBoolean),
        Err(ExecutionError::NoSuchKey(field)) => Err(Undecided::NoField(field.to_string())),
        Err(ExecutionError::UndeclaredReference(name)) => Err(Undecided::Unknown(name.to_string())),
        Err(_) => Err(Undecided::Other),
    }
}

impl Undecided {
    fn explain(&self, field: &str) -> String {
        match self {
            Self::NoField(name) => format!("`{field}` reads the field {name}, which is not there"),
            Self::Unknown(name) => format!(
                "`{field}` uses {name}, which is no function and none of {}",
                VARIABLES.join(", ")
            ),
            Self::NotBoolean => format!("`{field}` is neither true nor false"),
            Self::Other => format!("`{field}` does not fit the types of the object's fields"),
        }
    }
}

fn compile(field: &str, expression: &str) -> Result<Program, String> {
    let program = stacker::grow(STACK, || ENV.compile(expression)).map_err(|it| {
        let first = it
            .errors
            .first()
            .map(|it| format!(" at column {}: {}", it.pos.1, it.msg));
        format!("`{field}` does not compile{}", first.unwrap_or_default())
    })?;
    match evaluate(&program, &json!({})) {
        Err(why @ (Undecided::Unknown(_) | Undecided::NotBoolean)) => Err(why.explain(field)),
        _ => Ok(program),
    }
}

struct Compiled<'a> {
    objects: Vec<&'a Manifest>,
    healthy: Program,
    failed: Option<Program>,
}

impl<'a> Compiled<'a> {
    fn new(check: &ObjectCheck, revision: &'a Revision) -> Result<Self, String> {
        let (healthy, failed) = (
            compile("healthy", &check.healthy)?,
            check
                .failed
                .as_ref()
                .map(|it| compile("failed", it))
                .transpose()?,
        );
        let target = Matcher::new(&check.target)?;
        let objects = Vec::from_iter(
            revision
                .manifests()
                .filter(|it| target.matches(it.body(), &it.key)),
        );
        match objects.is_empty() {
            true => Err(format!(
                "its target ({target}) matches no object of the manifests"
            )),
            false => Ok(Self {
                objects,
                healthy,
                failed,
            }),
        }
    }

    /// What has no state is only worth a warning.
    fn judge(&self, ctx: &Context, live: &Live) -> Fact<Option<(Option<CheckState>, String)>> {
        if live.summary == Summary::Custom(ResourceState::Outdated) {
            return Ok(Some((Some(CheckState::Pending), OUTDATED.into())));
        }
        let body = ctx.body_of(live)?;
        // A failure from before this rollout may be just what it is to fix.
        let is_news = ctx.started().is_none_or(|started| live.modified >= started);
        Ok(
            match (
                self.failed.as_ref().map(|it| evaluate(it, &body)),
                evaluate(&self.healthy, &body),
            ) {
                (Some(Ok(true)), _) if is_news => {
                    Some((Some(CheckState::Failed), "`failed` is true".into()))
                }
                (Some(Ok(true)), _) => {
                    Some((Some(CheckState::Pending), "`failed` is still true".into()))
                }
                (Some(Err(why)), _) if !matches!(why, Undecided::NoField(_)) => {
                    Some((Some(CheckState::Unavailable), why.explain("failed")))
                }
                (Some(Err(why)), Ok(true)) => Some((None, why.explain("failed"))),
                (_, Ok(true)) => None,
                (_, Ok(false)) => Some((Some(CheckState::Pending), "`healthy` is false".into())),
                (_, Err(why)) => Some((Some(CheckState::Unavailable), why.explain("healthy"))),
            },
        )
    }
}

const OUTDATED: &str = "its controller has not seen the change yet";

pub fn mistake(check: &ObjectCheck, revision: &Revision) -> Option<String> {
    Compiled::new(check, revision).err()
}

/// The step for each object that is not healthy.
pub fn unhealthy<'a>(ctx: &Context, goal: &'a Revision) -> Fact<Vec<(Option<&'a Manifest>, Step)>> {
    let (mut steps, mut checked) = (Vec::new(), Vec::new());
    for (name, check) in ctx
        .spec
        .checks
        .iter()
        .filter_map(|it| Some((&it.name, it.object.as_ref()?)))
    {
        let compiled = match Compiled::new(check, goal) {
            Ok(compiled) => compiled,
            // The check may be meant for a release that has yet to begin, or has failed.
            Err(_) if ctx.status.rollout.is_none() => continue,
            Err(why) => {
                steps.push((None, not_passed(name, CheckState::Unavailable, why)));
                continue;
            }
        };
        for manifest in &compiled.objects {
            checked.push(&manifest.key);
            if let Some(live) = ctx.live(&manifest.key)
                && let Some((state, what)) = compiled.judge(ctx, &live)?
            {
                let what = format!("{}: {what}", live.key);
                steps.push(match state {
                    Some(state) => (Some(*manifest), not_passed(name, state, what)),
                    None => (None, Step::warning(format!("check {name}: {what}"))),
                });
            }
        }
    }
    let others = goal
        .manifests()
        .filter(|it| it.key.is_custom() && !checked.contains(&&it.key));
    steps.extend(others.filter_map(|it| Some((Some(it), by_kstatus(ctx, &*ctx.live(&it.key)?)?))));
    Ok(steps)
}

pub fn check(ctx: &Context, goal: &Revision) -> Fact<Step> {
    Ok(unhealthy(ctx, goal)?
        .into_iter()
        .map(|(_, step)| step)
        .collect())
}

/// An upgrade does not wait for an object that was not Ready before it either.
fn by_kstatus(ctx: &Context, live: &Live) -> Option<Step> {
    let (key, is_upgrade) = (&live.key, ctx.allows().verifies);
    let is_old = |time: Timestamp| is_upgrade && !ctx.is_on_trial(time);
    let Summary::Custom(state) = &live.summary else {
        return None;
    };
    Some(match state {
        ResourceState::Current => return None,
        ResourceState::Outdated if live.applied.is_some_and(is_old) => return None,
        ResourceState::Outdated => Step::blocked(Blocker::waiting(key, OUTDATED)),
        ResourceState::Unready { since, .. } if is_old(since.unwrap_or(live.modified)) => {
            Step::note(format!(
                "{key} was not Ready before this rollout, and is not waited for"
            ))
        }
        ResourceState::Unready {
            has_failed: true,
            message,
            ..
        } => Step::blocked(Blocker::failed(key, message)),
        ResourceState::Unready { message, .. } => Step::blocked(Blocker::waiting(key, message)),
    })
}
