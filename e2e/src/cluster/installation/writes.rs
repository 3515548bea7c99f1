//! What operators have done to an Installation's add-on, according to the audit log.

use std::{borrow::Borrow, time::Duration};

use jiff::Timestamp;

use super::{Cluster, Installation};
use crate::{AuditEvent, Mark, OPERATOR_NAMESPACE, consistently};

impl<C: Borrow<Cluster>> Installation<C> {
    /// The writes that operators have sent since `mark`, failed ones too: not those to their own
    /// records, nor to the pods that check images.
    pub async fn attempted_writes(&self, mark: Mark) -> Vec<AuditEvent> {
        let mut audit = self.audit_since(mark).await;
        audit.retain(|it| {
            it.user.starts_with("operator-")
                && it.is_write()
                && it.namespace != OPERATOR_NAMESPACE
                && self
                    .namespace
                    .as_ref()
                    .is_none_or(|own| *own == it.namespace)
                && !matches!(&*it.resource, "installations" | "events")
                && !it.resource.ends_with("accessreviews")
                && !it.name.starts_with("holdfast-pull-")
        });
        audit
    }

    /// Those of [`Self::attempted_writes`] that changed the add-on.
    pub async fn writes(&self, mark: Mark) -> Vec<AuditEvent> {
        let mut writes = self.attempted_writes(mark).await;
        writes.retain(AuditEvent::changed_add_on);
        writes
    }

    /// The deletes of one resource among [`Self::writes`].
    pub async fn deletes(&self, mark: Mark, resource: &str) -> Vec<AuditEvent> {
        let mut writes = self.writes(mark).await;
        writes.retain(|it| it.verb == "delete" && it.resource == resource);
        writes
    }

    /// When an operator first asked for an object to be deleted.
    pub async fn deleted_at(&self, mark: Mark, resource: &str, name: &str) -> Timestamp {
        let deletes = self.deletes(mark, resource).await;
        let delete = deletes.iter().find(|it| it.name == name);
        delete
            .unwrap_or_else(|| panic!("no delete of {resource} {name}"))
            .received
    }

    /// Asserts that no operator has so much as tried a write since `mark`.
    pub async fn assert_untouched(&self, mark: Mark) {
        let writes = self.attempted_writes(mark).await;
        assert!(writes.is_empty(), "the add-on was written to: {writes:#?}");
    }

    /// Shows that operators change nothing for some seconds.
    pub async fn stays_untouched(&self, seconds: u64) {
        let mark = self.mark().await;
        consistently(Duration::from_secs(seconds), "no write", async || {
            let writes = self.writes(mark).await;
            writes.first().map_or(Ok(()), |it| Err(format!("{it:?}")))
        })
        .await;
    }
}
