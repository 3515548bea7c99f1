//! What it means when the apiserver turns a write down.

use kube_core::{Status, response::StatusCause};

use crate::model::secret_values::SecretValues;

/// The apiserver has no code for an immutable field. These are its phrases for one.
const IMMUTABLE: [&str; 6] = [
    "immutable",
    "cannot change",
    "may not change",
    "may not be changed",
    "updates to ",
    "may not be updated",
];

const UNTYPED: &str = "failed to create typed patch object";
const UNMERGEABLE: [&str; 3] = [
    "to smd typed",
    "failed to create typed live object",
    "field not declared in schema",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The object is not as the precondition says.
    Conflict,
    /// All that is wrong is that fields cannot change.
    Immutable,
    /// The manifest is wrong.
    Invalid,
    /// Server-side apply cannot read the live object, or its `managedFields`, with the present schema.
    Unmergeable,
    /// Admission or authorization says no.
    Denied,
    NamespaceTerminating,
    /// A PodDisruptionBudget does not allow the eviction.
    DisruptionBudget,
    /// A webhook that guards or converts the object does not answer.
    WebhookDown,
    /// Something that it needs is missing, or the apiserver is in trouble.
    Later,
}

impl Cause {
    /// Whether waiting will not change the answer.
    pub fn is_definite(self) -> bool {
        matches!(
            self,
            Self::Immutable | Self::Invalid | Self::Unmergeable | Self::Denied
        )
    }
}

impl Refusal {
    pub fn later(message: String) -> Self {
        let cause = Cause::Later;
        Self { cause, message }
    }

    /// The admission webhook that did not answer.
    pub fn silent_webhook(&self) -> Option<&str> {
        let (_, rest) = self.message.split_once("failed calling webhook \"")?;
        rest.split('"').next()
    }

    /// Whether it is about the rights of whoever asked, and not about the object.
    pub fn is_unauthorized(&self) -> bool {
        self.cause == Cause::Denied
            && self.message.contains(": User \"")
            && self.message.contains("\" cannot ")
    }

    /// Whether an apply may be refused for what the live object holds, and not for what it states.
    pub fn may_be_of_the_merge(&self) -> bool {
        self.cause == Cause::Unmergeable
            || self.cause == Cause::Invalid && !self.message.contains(UNTYPED)
    }

    /// Whether the object may be refused for what it is now, and not for what it is to be.
    pub fn may_be_one_way(&self) -> bool {
        let says = |phrase: &&str| self.message.contains(phrase);
        match self.cause {
            Cause::Immutable | Cause::Invalid => true,
            Cause::Denied => IMMUTABLE.iter().chain(&["cannot be "]).any(says),
            _ => false,
        }
    }

    pub fn read(status: &Status, secret: &SecretValues) -> Self {
        let said = |text: &str| secret.redact(text);
        let text = &status.message;
        let causes = status.details.as_ref().map_or(&[][..], |d| &d.causes);
        let is_immutable = |cause: &StatusCause| {
            // The reason follows the quoted value, or else comes first, before a diff.
            let reason = match cause.message.strip_prefix("Forbidden: ") {
                Some(rest) => rest.lines().next(),
                None => cause.message.rsplit(": ").next(),
            };
            let reason = reason.unwrap_or_default();
            IMMUTABLE.iter().any(|phrase| reason.contains(phrase))
        };
        let budget = causes.iter().find(|it| it.reason == "DisruptionBudget");
        let cause = match status.code {
            _ if budget.is_some() || text.contains("more than one PodDisruptionBudget") => {
                Cause::DisruptionBudget
            }
            409 => Cause::Conflict,
            422 if causes.iter().any(|c| c.field == "metadata.uid") => Cause::Conflict,
            _ if text.contains("failed calling webhook") || is_conversion_failure(text) => {
                Cause::WebhookDown
            }
            _ if causes.iter().any(|c| c.reason == "NamespaceTerminating") => {
                Cause::NamespaceTerminating
            }
            _ if text.contains("denied the request") || text.contains("denied request") => {
                Cause::Denied
            }
            422 if !causes.is_empty() && causes.iter().all(is_immutable) => Cause::Immutable,
            403 => Cause::Denied,
            400 | 413 | 422 => Cause::Invalid,
            // These two mistakes are answered as internal errors.
            500 if text.contains(UNTYPED) || text.contains("duplicate nodePort") => Cause::Invalid,
            500 if UNMERGEABLE.iter().any(|it| text.contains(it)) => Cause::Unmergeable,
            _ => Cause::Later,
        };
        let message = match cause {
            Cause::Immutable => {
                let mut fields: Vec<_> = causes.iter().map(|c| c.field.as_str()).collect();
                fields.dedup();
                let verb = if fields.len() == 1 { "is" } else { "are" };
                format!("{} {verb} immutable", fields.join(", "))
            }
            // The whole message quotes each value, which can run to pages.
            Cause::Invalid if !causes.is_empty() => {
                let each = causes
                    .iter()
                    .map(|c| format!("{}: {}", c.field, abridged(&said(&c.message))));
                each.collect::<Vec<_>>().join(", ")
            }
            _ => said(budget.map_or(text, |it| &it.message)),
        };
        Self { cause, message }
    }
}

pub fn is_conversion_failure(message: &str) -> bool {
    message.contains("conversion webhook for")
}

/// Cuts the middle out of a long cause, which has the quoted value there and the reason last.
fn abridged(message: &str) -> String {
    if message.len() <= 240 {
        return message.into();
    }
    let head = message.floor_char_boundary(60);
    let tail = message.ceil_char_boundary(message.len() - 160);
    format!("{}...{}", &message[..head], &message[tail..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn invalid(causes: &[(&str, &str)]) -> Refusal {
        let causes: Vec<_> = (causes.iter())
            .map(|(field, message)| json!({"field": field, "message": message}))
            .collect();
        let status = json!({"code": 422, "message": "invalid", "details": {"causes": causes}});
        Refusal::read(
            &serde_json::from_value(status).unwrap(),
            &SecretValues::default(),
        )
    }

    #[test]
    fn an_object_that_is_also_invalid_is_not_worth_replacing() {
        let immutable = ("spec.selector", "Invalid value: {}: field is immutable");
        assert_eq!(invalid(&[immutable]).cause, Cause::Immutable);
        let negative = ("spec.replicas", "Invalid value: -1: must be positive");
        assert_eq!(invalid(&[immutable, negative]).cause, Cause::Invalid);
    }

    #[test]
    fn a_diff_after_the_reason_does_not_hide_it() {
        let cause = (
            "spec",
            "Forbidden: spec is immutable after creation\n- Class: \"a\"",
        );
        assert_eq!(invalid(&[cause]).message, "spec is immutable");
    }

    #[test]
    fn a_value_that_says_immutable_is_only_a_value() {
        let cause = (
            "spec.type",
            "Invalid value: \"immutable\": must be a known type",
        );
        assert_eq!(invalid(&[cause]).cause, Cause::Invalid);
    }
}
