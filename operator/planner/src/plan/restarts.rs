//! Config that is edited in place restarts the workloads that use it, as a rollout.

use std::{collections::BTreeMap, ops::Range};

use holdfast_crds::Needed;
use jiff::Timestamp;
use serde_json::Value;

use super::Context;
use crate::model::{
    digest::Digest,
    object::{Kind, Manifest, ObjectKey, references},
    revision::Revision,
};

/// `wanted`, with a new mark for each workload whose config differs from that in `base`. The others
/// keep the mark that they have, as taking it away would restart them too.
pub fn marked(ctx: &Context, wanted: &Revision, base: Option<&Revision>) -> Revision {
    let mut revision = wanted.clone();
    revision.config_marks.clear();
    for workload in wanted.workloads().filter(|w| w.key.class() != Kind::Job) {
        let (key, spec) = (&workload.key, workload.pod_spec().unwrap_or(&Value::Null));
        let used = references::used_by_pod(&key.namespace, spec);
        let edits: Vec<_> = (used.iter().filter(|key| key.class().is_config()))
            .filter_map(|key| Some((base?.objects.get(key)?, wanted.objects.get(key)?)))
            .filter(|(old, new)| content(old) != content(new))
            .map(|(_, new)| new.digest)
            .collect();
        let before = match base.filter(|base| base.objects.contains_key(key)) {
            Some(base) => base.config_marks.get(key).cloned(),
            None => ctx
                .live(key)
                .and_then(|live| live.workload()?.config_mark.clone()),
        };
        let mark = match edits.is_empty() {
            true => before,
            // The UID keeps whoever can read pods from testing guesses at a Secret.
            false => Some(Digest::of(&(&ctx.world.installation.uid, before, edits)).short()),
        };
        revision
            .config_marks
            .extend(mark.map(|mark| (key.clone(), mark)));
    }
    revision
}

/// Config that a revision which was given up has edited in place, and that has been put right since,
/// with the time during which it was wrong. A container that started then keeps the wrong values.
pub fn was_wrong(ctx: &Context) -> Vec<(ObjectKey, Range<Timestamp>)> {
    let Some(goal) = ctx.goal() else {
        return Vec::new();
    };
    let edits = ctx.abandoned(Needed::Whole).flat_map(|(record, revision)| {
        let configs = revision.manifests().filter(|it| it.key.class().is_config());
        configs.filter_map(|wrong| {
            let right = goal
                .objects
                .get(&wrong.key)
                .filter(|it| *it != wrong && content(it) != content(wrong))?;
            let during = record.recorded.as_ref()?.0..ctx.live_at(&goal, right)?.applied?;
            (during.start <= during.end).then(|| (wrong.key.clone(), during))
        })
    });
    edits.collect()
}

fn content(config: &Manifest) -> BTreeMap<&String, &Value> {
    let maps = ["data", "binaryData"].into_iter();
    maps.filter_map(|map| config.body().get(map)?.as_object())
        .flatten()
        .collect()
}
