//! What the names and labels of the Secrets that store revisions say.

use holdfast_crds::RevisionRef;

use super::Live;
use crate::model::labels;

/// A chunk's name, but for its index. The digest is in it so that what a crashed or deposed leader
/// left is never in the way.
pub fn stem(uid: &str, number: i64, digest: &str) -> String {
    let digest = digest.strip_prefix("sha256:").unwrap_or(digest);
    format!("{}{uid}-{number}-{digest:.12}-", labels::REVISION_PREFIX)
}

/// The revision that a Secret is a chunk of, with the first digits of its digest.
pub fn revision_of(secret: &Live) -> Option<RevisionRef> {
    let number = secret.mark(labels::REVISION)?.parse().ok()?;
    let digest = format!("sha256:{}", secret.key.name.rsplit('-').nth(1)?);
    Some(RevisionRef { number, digest })
}

/// Whether every chunk of a revision is among `secrets`. Where no label says how many there are, as
/// with release 0.1, the last one that is found is taken for the last.
pub fn is_whole<'a>(
    uid: &str,
    at: &RevisionRef,
    secrets: impl IntoIterator<Item = &'a Live>,
) -> bool {
    let stem = stem(uid, at.number, &at.digest);
    let counts: Vec<usize> = (secrets.into_iter().filter(|secret| !secret.deleting))
        .filter_map(|secret| {
            let index: usize = secret.key.name.strip_prefix(&stem)?.parse().ok()?;
            let stated = secret
                .mark(labels::CHUNKS)
                .and_then(|count| count.parse().ok());
            Some(stated.unwrap_or(index.saturating_add(1)))
        })
        .collect();
    counts.iter().max() == Some(&counts.len())
}
