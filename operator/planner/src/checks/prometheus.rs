//! A check that is a Prometheus query.

use std::sync::LazyLock;

use holdfast_crds::PrometheusCheck;
use jiff::Timestamp;
use regex::{Captures, Regex};

use super::{failing_at, not_passed};
use crate::{
    Age, Fact, PrometheusQuery,
    context::{Context, Step},
    model::blocker::CheckState,
};

const INTERVAL_SECONDS: i64 = 5;

static NODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$node\b").expect("the pattern is valid"));

/// A string of PromQL's, with the operator before it if that makes it a regular expression.
static STRING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?<regex>[=!]~\s*)?("(\\.|[^"\\])*"|'(\\.|[^'\\])*'|`[^`]*`)"#)
        .expect("the pattern is valid")
});

pub fn is_per_node(check: &PrometheusCheck) -> bool {
    NODE.is_match(&check.query)
}

pub fn mistake(check: &PrometheusCheck) -> Option<&'static str> {
    match check.min.zip(check.max) {
        Some((min, max)) if min > max => Some("min is more than max"),
        _ if NODE.is_match(&STRING.replace_all(&check.query, "")) => {
            Some("$node must stand between quotes")
        }
        _ => None,
    }
}

/// A node's name has only letters, digits, hyphens and dots. A dot is all that a regular expression misreads.
fn for_node(query: &str, node: &str) -> String {
    let filled = STRING.replace_all(query, |string: &Captures| {
        let name = if string.name("regex").is_some() {
            node.replace('.', "[.]")
        } else {
            node.into()
        };
        NODE.replace_all(&string[0], regex::NoExpand(&name))
            .into_owned()
    });
    filled.into()
}

/// It is asked again and again. A value that is still out of bounds at `deadline` fails it.
pub fn check(
    ctx: &Context,
    name: &str,
    check: &PrometheusCheck,
    node: Option<&str>,
    deadline: Timestamp,
) -> Fact<Step> {
    let query = PrometheusQuery {
        address: check.address.clone(),
        query: for_node(&check.query, node.unwrap_or_default()),
    };
    let interval = ctx.now.as_second() / INTERVAL_SECONDS;
    let again = Step::wake_at(
        Timestamp::from_second((interval + 1) * INTERVAL_SECONDS).unwrap_or(Timestamp::MAX),
    );
    let place = node
        .filter(|_| is_per_node(check))
        .map(|node| format!(" for node {node}"))
        .unwrap_or_default();
    let values = match ctx
        .facts
        .prometheus(&query, Age::While(interval.to_string()))?
    {
        Ok(values) if values.is_empty() => Err(format!(
            "the query has no result{place}; check its names, and only if there may be none, add `or vector(0)`"
        )),
        Ok(values) if values.iter().any(|it| it.is_nan()) => {
            Err(format!("the query gives NaN{place}"))
        }
        answer => answer,
    };
    let values = match values {
        Ok(values) => values,
        Err(why) => return Ok(again.and(not_passed(name, CheckState::Unavailable, why))),
    };
    let breach = values.iter().find_map(|value| {
        let above = check
            .max
            .filter(|max| value > max)
            .map(|max| format!("more than {max}"));
        let bound = above.or(check
            .min
            .filter(|min| value < min)
            .map(|min| format!("less than {min}")))?;
        Some(format!("the query gives {value}{place}, which is {bound}"))
    });
    Ok(breach.map_or(Step::none(), |what| {
        again.and(failing_at(ctx, deadline, name, what))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_name_stays_text() {
        for (query, filled) in [
            (r#"up{node="$node"}"#, r#"up{node="a.b"}"#),
            (
                r#"up{instance=~"$node:.*",node!='$node'}"#,
                r#"up{instance=~"a[.]b:.*",node!='a.b'}"#,
            ),
            (
                r#"up{a="\"=~",b="$node",c !~ `$node`}"#,
                r#"up{a="\"=~",b="a.b",c !~ `a[.]b`}"#,
            ),
            (r#"up{pool="$nodepool"}"#, r#"up{pool="$nodepool"}"#),
        ] {
            assert_eq!(for_node(query, "a.b"), filled);
        }
    }
}
