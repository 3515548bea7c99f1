//! Parses label selectors such as `app=csi,tier notin (edge),!legacy`. kube's `Selector` prints and
//! matches them, but has no parser.

use std::sync::LazyLock;

use kube_core::{Expression, Selector};
use regex::{Captures, Regex};

static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^\s* (?:
          ! \s* (?<absent> [-\w./]+ )
        | (?<key> [-\w./]+ ) (?:
              \s* (?<sign> ==|=|!= ) \s* (?<value> [-\w.]* )
            | \s+ (?<word> in|notin ) \s* \( (?<values> [-\w.,\s]* ) \)
          )?
        ) \s* (?: ,|$ )";
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn parse(text: &str) -> Option<Selector> {
    let (mut rest, mut selector) = (text.trim(), Selector::default());
    while !rest.is_empty() {
        let found = REQUIREMENT.captures(rest)?;
        selector.extend(expression(&found));
        rest = &rest[found[0].len()..];
    }
    Some(selector)
}

fn expression(found: &Captures) -> Expression {
    let part = |name| found.name(name).map_or("", |part| part.as_str());
    let (key, value) = (part("key").into(), part("value").into());
    let values = part("values").split(',').map(|value| value.trim().into());
    match (part("absent"), part("sign"), part("word")) {
        ("", "", "") => Expression::Exists(key),
        ("", "", "in") => Expression::In(key, values.collect()),
        ("", "", _) => Expression::NotIn(key, values.collect()),
        ("", "!=", _) => Expression::NotEqual(key, value),
        ("", _, _) => Expression::Equal(key, value),
        (absent, ..) => Expression::DoesNotExist(absent.into()),
    }
}

#[cfg(test)]
mod tests {
    use kube_core::SelectorExt;

    use super::*;

    #[test]
    fn every_sort_of_requirement_selects_as_in_kubernetes() {
        let labels = [("a.io/app", "csi"), ("tier", "node")];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        let matches = |text| parse(text).unwrap().matches(&labels);
        for text in [
            "",
            "a.io/app=csi, tier == node",
            "tier in (x, node),!b",
            "b!=c",
            "tier",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in ["tier=", "tier,b", "tier notin (node)", "!tier", "b in (c)"] {
            assert!(!matches(text), "{text}");
        }
        for text in ["a: b", "a in b", "=b", "a=b c", ","] {
            assert!(parse(text).is_none(), "{text}");
        }
    }
}
