//! Waiting on what an Installation's status says.

use std::borrow::Borrow;

use serde_json::Value;

use super::{Cluster, Installation, KIND};
use crate::json::{condition, is_current, text};

impl Cluster {
    /// Waits until an Installation is Ready at its current generation, and returns it.
    pub async fn wait_ready(&self, name: &str) -> Value {
        let is_true = |ready: &Value| ready["status"] == "True";
        (self
            .installation(name)
            .wait_condition("Ready", "with the status True", is_true))
        .await
    }
}

impl<C: Borrow<Cluster>> Installation<C> {
    pub async fn status(&self) -> Value {
        self.get(KIND, &self.name).await["status"].take()
    }

    pub async fn wait_status(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let passes = |it: &Value| test(&it["status"]);
        self.wait_for(KIND, &self.name, what, passes).await["status"].take()
    }

    /// Waits until a condition has this reason, and returns its message.
    pub async fn wait_reason(&self, kind: &str, reason: &str) -> String {
        let what = format!("with the reason {reason}");
        let found = self
            .wait_condition(kind, &what, |it| it["reason"] == reason)
            .await;
        text(&condition(&found, kind)["message"]).into()
    }

    /// [`Self::wait_reason`] for the condition Ready.
    pub async fn reason(&self, reason: &str) -> String {
        self.wait_reason("Ready", reason).await
    }

    /// Waits until the release is installed, and returns Ready's message.
    pub async fn ready(&self) -> String {
        self.reason("Installed").await
    }

    /// Waits until the message of a condition has all these parts.
    pub async fn says(&self, kind: &str, parts: &[&str]) {
        let has_all = |it: &Value| parts.iter().all(|part| text(&it["message"]).contains(part));
        self.wait_condition(
            kind,
            &format!("with a message that says {parts:?}"),
            has_all,
        )
        .await;
    }

    /// Waits until a condition passes `test` at the current generation. Returns the Installation.
    async fn wait_condition(&self, kind: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let passes = |it: &Value| is_current(it) && test(condition(it, kind));
        self.wait_for(KIND, &self.name, &format!("to have {kind} {what}"), passes)
            .await
    }
}
