//! Config that is edited in place restarts the workloads that use it, as a rollout.

use serde_json::Value;

use crate::{
    context::Context,
    health::stale_config,
    model::{
        digest::Digest,
        object::{Kind, references},
        revision::Revision,
    },
};

/// `wanted`, with a new mark for each workload whose config differs from that in `base`. The others
/// keep the mark that they have, as taking it away would restart them too.
pub fn marked(ctx: &Context, wanted: &Revision, base: Option<&Revision>) -> Revision {
    let mut revision = wanted.clone();
    revision.config_marks.clear();
    revision.displaced.clear();
    for workload in wanted.workloads().filter(|w| w.key.class() != Kind::Job) {
        let (key, spec) = (&workload.key, workload.pod_spec().unwrap_or(&Value::Null));
        let used = references::used_by_pod(&key.namespace, spec);
        let edits: Vec<_> = (used.iter().filter(|key| key.class().is_config()))
            .filter_map(|key| Some((base?.objects.get(key)?, wanted.objects.get(key)?)))
            .filter(|(old, new)| stale_config::content(old) != stale_config::content(new))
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
