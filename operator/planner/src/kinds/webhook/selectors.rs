//! Managed clusters, such as AKS, add expressions to each webhook's selectors. A selector is owned as
//! a whole, so an apply has to state those too, or each side would undo the other for ever.

use serde_json::Value;

use super::webhooks;
use crate::{
    Fact,
    context::Context,
    model::{
        object::{Manifest, json::Json},
        observed::{Live, fields},
    },
};

const EXPRESSIONS: &str = "/matchExpressions";

/// Each selector that someone has added to, as it is to be written.
pub fn with_additions(
    ctx: &Context,
    config: &Manifest,
    live: &Live,
) -> Fact<Vec<(String, Option<Value>)>> {
    if webhooks(config).is_empty() {
        return Ok(Vec::new());
    }
    let (body, last) = (ctx.body_of(live)?, ctx.as_last_written(&live.key));
    let (current, ours) = (ctx.current(), live.owned_fields());
    let adopted = current.as_ref().and_then(|it| it.objects.get(&live.key));
    let last = last
        .as_ref()
        .map(|it| &it.manifest)
        .or(adopted)
        .unwrap_or(config);
    let places = (0..webhooks(config).len()).flat_map(|it| {
        ["namespaceSelector", "objectSelector"].map(|field| format!("/webhooks/{it}/{field}"))
    });
    let selectors = places.filter_map(|at| {
        let within =
            |object| fields::counterpart(config.body(), &at, object).unwrap_or(&Value::Null);
        let is_ours = !config.body().at(&at).is_null()
            || fields::owns(&ours, config.body(), &at)
            || !within(last.body()).is_null();
        let selector = is_ours
            .then(|| extended(config.body().at(&at), within(last.body()), within(&body)))??;
        Some((at, Some(selector)))
    });
    Ok(selectors.collect())
}

/// `None` unless `live` is `last` with more expressions. Any other change is drift.
fn extended(stated: &Value, last: &Value, live: &Value) -> Option<Value> {
    let (ours, found) = (last.items(EXPRESSIONS), live.items(EXPRESSIONS));
    let is = |ours: &Value, found: &Value| fields::is_within(ours, found);
    let is_intact = last.strings("/matchLabels") == live.strings("/matchLabels")
        && ours.iter().all(|ours| found.iter().any(|it| is(ours, it)));
    let known = || ours.iter().chain(stated.items(EXPRESSIONS));
    let added = Vec::from_iter(
        found
            .iter()
            .filter(|it| !known().any(|ours| is(ours, it)))
            .cloned(),
    );
    if !is_intact || added.is_empty() {
        return None;
    }
    if stated == last {
        return Some(live.clone());
    }
    let mut selector = stated.clone();
    selector.set(EXPRESSIONS, [stated.items(EXPRESSIONS), &added].concat());
    Some(selector)
}
