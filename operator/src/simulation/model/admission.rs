//! Admission webhooks. One that is up allows everything, so only one that is down has an effect.

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::{Value, json};

use super::{
    objects::{is_deleting, is_ready},
    rules::refusal,
    store::Store,
};

pub fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

impl Store {
    /// As in Kubernetes, no webhook is asked about a webhook configuration.
    pub fn admit(&self, operation: &str, key: &ObjectKey, subresource: &str) -> Result<(), Value> {
        let configs = self.all(Kind::ValidatingWebhookConfiguration);
        let mut webhooks = configs.iter().flat_map(|it| it.items("/webhooks"));
        let refuses = |webhook: &&Value| {
            !key.class().is_webhook()
                && webhook["failurePolicy"] != "Ignore"
                && !self.has_backend(webhook.at("/clientConfig/service"))
                && is_asked(webhook, &request(operation, key, subresource))
        };
        webhooks.find(refuses).map_or(Ok(()), |webhook| {
            let name = &webhook["name"];
            let message = format!("failed calling webhook {name}: no endpoints available");
            Err(refusal(500, &message))
        })
    }

    fn has_backend(&self, reference: &Value) -> bool {
        let key = Kind::Service.key(reference.text("/namespace"), reference.text("/name"));
        let service = self.objects.get(&key);
        let service = service.filter(|it| it["spec"]["ports"][0]["port"] == reference["port"]);
        service.is_some_and(|service| {
            let selector = service.strings("/spec/selector");
            self.all(Kind::Pod).iter().any(|pod| {
                let labels = &pod["metadata"]["labels"];
                let is_selected = selector.iter().all(|(name, value)| labels[name] == *value);
                is_selected && is_ready(pod) && !is_deleting(pod)
            })
        })
    }
}

/// The request as a match condition sees it, with no field for what is empty.
fn request(operation: &str, key: &ObjectKey, subresource: &str) -> Value {
    let resource = json!({"group": key.group, "resource": plural(&key.kind)});
    let mut request = json!({"operation": operation, "resource": resource, "name": key.name});
    for (field, value) in [("namespace", &*key.namespace), ("subResource", subresource)] {
        if !value.is_empty() {
            request[field] = value.into();
        }
    }
    request
}

fn is_asked(webhook: &Value, request: &Value) -> bool {
    let has = |list: &Value, name: &str| list.items("").iter().any(|it| it == "*" || it == name);
    let resource = request.text("/resource/resource");
    let covers = |rule: &Value| {
        let covers_resource = match request.text("/subResource") {
            "" => has(&rule["resources"], resource),
            sub => (rule.items("/resources")).contains(&format!("{resource}/{sub}").into()),
        };
        covers_resource
            && has(&rule["operations"], request.text("/operation"))
            && has(&rule["apiGroups"], request.text("/resource/group"))
    };
    let mut conditions = webhook.items("/matchConditions").iter();
    webhook.items("/rules").iter().any(covers)
        && conditions.all(|it| holds(it.text("/expression"), request))
}

/// As much of CEL as Holdfast writes: `!(a && b) && !(c && d)`.
fn holds(expression: &str, request: &Value) -> bool {
    let clauses = expression.strip_prefix("!(");
    let clauses = clauses.and_then(|it| it.strip_suffix(')'));
    let clauses = clauses.unwrap_or_else(|| panic!("no model of {expression}"));
    (clauses.split(") && !(")).all(|clause| !clause.split(" && ").all(|it| test(it, request)))
}

fn test(term: &str, request: &Value) -> bool {
    let field = |path: &str| request.at(&path.trim_start_matches("request").replace('.', "/"));
    let quotes = ['\'', '"', ')'];
    if let Some(path) = term.strip_prefix("has(") {
        !field(path.trim_end_matches(')')).is_null()
    } else if let Some((path, text)) = term.split_once(" == ") {
        field(path) == text.trim_matches(quotes)
    } else if let Some((path, text)) = term.split_once(".startsWith(") {
        field(path).text("").starts_with(text.trim_matches(quotes))
    } else {
        panic!("no model of {term}")
    }
}
