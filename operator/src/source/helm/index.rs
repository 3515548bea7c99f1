//! Finds one chart in a repository's `index.yaml`, which may be tens of megabytes, without building it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use libyaml_safer::{EventData, Parser};

#[derive(Debug, Default, PartialEq)]
pub struct Entry {
    version: String,
    pub url: String,
    /// In hex. It may be empty.
    pub digest: String,
}

/// A map, with the key whose value comes next, or a list.
enum Level {
    Map(Option<String>),
    List,
}

/// As in Helm, a `v` before the version makes no difference.
pub fn find(index: &[u8], chart: &str, version: &str) -> Result<Entry, String> {
    let mut parser = Parser::new();
    parser.set_input(index);
    let (mut levels, mut entry, mut newest) = (Vec::new(), Entry::default(), None);
    let mut is_index = false;
    loop {
        let event = catch_unwind(AssertUnwindSafe(|| parser.parse()))
            .ok()
            .and_then(Result::ok);
        let keys = Vec::from_iter(levels.iter().filter_map(|it| match it {
            Level::Map(key) => key.as_deref(),
            Level::List => None,
        }));
        is_index |= keys.first() == Some(&"entries");
        let within = keys.strip_prefix(&["entries", chart]);
        let mut key = None;
        match event.ok_or("is not valid YAML")?.data {
            EventData::MappingStart { .. } => {
                levels.push(Level::Map(None));
                continue;
            }
            EventData::SequenceStart { .. } => {
                levels.push(Level::List);
                continue;
            }
            EventData::MappingEnd if within == Some(&[]) => {
                if entry.version.trim_start_matches('v') == version.trim_start_matches('v') {
                    return Ok(entry);
                }
                newest.get_or_insert(std::mem::take(&mut entry).version);
                levels.pop();
            }
            EventData::MappingEnd | EventData::SequenceEnd => drop(levels.pop()),
            EventData::Scalar { value, .. } => match within {
                Some(["version"]) => entry.version = value,
                Some(["digest"]) => entry.digest = value,
                Some(["urls"]) if entry.url.is_empty() => entry.url = value,
                _ => key = Some(value),
            },
            EventData::StreamEnd => break,
            _ => {}
        }
        if let Some(Level::Map(next)) = levels.last_mut() {
            *next = key.filter(|_| next.is_none());
        }
    }
    Err(match newest {
        Some(newest) => format!("has no version {version} of {chart}; it lists {newest} first"),
        None if is_index => format!("has no chart {chart}"),
        None => "is not the index of a chart repository".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const INDEX: &[u8] = b"
entries:
  other: [{version: 1.0.0, urls: [other.tgz]}]
  csi:
  - {dependencies: [{name: sub, version: 1.0.0}], urls: [csi-2.tgz], version: 2.0.0}
  - {digest: abc, keywords: [version], urls: [csi-1.tgz, mirror.tgz], version: v1.0.0}
";

    #[test]
    fn only_the_charts_own_version_counts() {
        let found = find(INDEX, "csi", "1.0.0").unwrap();
        assert_eq!((&*found.url, &*found.digest), ("csi-1.tgz", "abc"));
        for (index, chart, problem) in [
            (
                INDEX,
                "csi",
                "has no version 3.0.0 of csi; it lists 2.0.0 first",
            ),
            (INDEX, "sub", "has no chart sub"),
            (b"<html>", "csi", "is not the index of a chart repository"),
        ] {
            assert_eq!(find(index, chart, "3.0.0"), Err(problem.into()));
        }
    }
}
