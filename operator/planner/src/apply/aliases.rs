//! A pod spec's `serviceAccountName` and its older alias default each other. So an apply that drops one,
//! or that changes only the alias, has no effect unless it states both.

use serde_json::Value;

use crate::{
    context::Context,
    model::{
        object::{Manifest, json::Json},
        observed::Live,
    },
};

pub fn of_account(ctx: &Context, manifest: &Manifest, live: &Live) -> Vec<(String, Option<Value>)> {
    let Some(spec) = manifest.key.class().pod_spec() else {
        return Vec::new();
    };
    let both = ["serviceAccountName", "serviceAccount"].map(|field| format!("{spec}/{field}"));
    let named = |manifest: &Manifest| {
        both.iter()
            .map(|at| manifest.body().text(at))
            .find(|it| !it.is_empty())
            .map(Value::from)
    };
    let was_stated = || {
        let owned = live.owned_fields();
        both.iter()
            .any(|at| owned.pointer(&at.replace('/', "/f:")).is_some())
            || ctx
                .as_last_written(&live.key)
                .is_some_and(|it| named(&it.manifest).is_some())
    };
    let account = match named(manifest) {
        Some(_) if !manifest.body().text(&both[0]).is_empty() => None,
        None if was_stated() => Some("".into()),
        account => account,
    };
    Vec::from_iter(
        account
            .iter()
            .flat_map(|it| both.clone().map(|at| (at, Some(it.clone())))),
    )
}
