//! All that a plan is made from.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    blocker::Blocker,
    desired::Fingerprint,
    digest::Digest,
    facts::Facts,
    observed::{Live, Stored},
    revision::Revision,
};

/// What the spec and its sources ask for, or why that is not known.
pub type Wanted = Result<Arc<Revision>, Blocker>;

/// One Installation, what its sources give, the cluster and the time.
pub struct World<'a> {
    pub installation: &'a Live,
    pub stored: &'a Stored,
    pub wanted: &'a Wanted,
    pub notes: &'a SourceNotes,
    /// Where the Lease and the revisions are.
    pub operator_namespace: &'a str,
    pub results: &'a WriteResults,
    pub facts: &'a dyn Facts,
    pub now: Timestamp,
}

/// What reading and rendering the sources found, beside the objects.
#[derive(Debug, Default)]
pub struct SourceNotes {
    pub warnings: Vec<String>,
    pub empty_files: BTreeSet<String>,
    /// If a source is a tag or a URL that nothing pins, a digest of all the other sources.
    pub pinned: Option<Digest>,
}

/// What the answers to writes have told us since the status was last stored.
#[derive(Debug, Default)]
pub struct WriteResults {
    pub fingerprints: HashSet<Fingerprint>,
    pub warnings: Vec<String>,
}
