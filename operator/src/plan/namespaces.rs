//! The Namespaces that objects name and no manifest describes.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Age, Fact, Pass, Write, facts::all, generated, pass::Outcome};
use crate::{
    object::{Kind, Manifest, ObjectKey},
    revision::Revision,
};

pub fn implied(pass: &Pass, goal: &Revision) -> BTreeSet<ObjectKey> {
    let generated = generated::secrets(pass.spec).map(|(key, _)| key.namespace);
    let named = goal
        .objects
        .keys()
        .map(|key| key.namespace.clone())
        .chain(generated);
    let names: BTreeSet<_> = named.filter(|name| !name.is_empty()).collect();
    let keys = names.iter().map(|name| Kind::Namespace.key("", name));
    keys.filter(|key| !goal.objects.contains_key(key)).collect()
}

pub fn create_missing(pass: &mut Pass, goal: &Revision) -> Fact<Outcome> {
    let inhabited: BTreeSet<_> = pass.ours().map(|live| live.key.namespace.clone()).collect();
    let mut doubtful = implied(pass, goal);
    doubtful.retain(|key| !inhabited.contains(&key.name) && pass.live(key).is_none());
    let found = all((doubtful.iter()).map(|key| {
        pass.facts
            .object(&Kind::Namespace.v1(), key, Age::UNTIL_RETRY)
    }))?;
    let mut worst = Outcome::Settled;
    for (key, _) in doubtful
        .iter()
        .zip(found)
        .filter(|(_, found)| found.is_none())
    {
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name}});
        let form = pass.form(goal, &Manifest::new(body));
        worst = worst.max(pass.attempt(Write::put(form, None)));
    }
    Ok(worst)
}
