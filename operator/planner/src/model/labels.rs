//! The names that Holdfast leaves on objects. They are part of its API.

/// The field manager of every apply.
pub const MANAGER: &str = "holdfast";
/// The field manager of merge patches, whose fields must not count as applied.
pub const PATCH_MANAGER: &str = "holdfast-patch";

/// The name of the Lease, in the operator's namespace.
pub const LEASE: &str = "holdfast";
/// How the name of each Secret that stores a revision begins.
pub const REVISION_PREFIX: &str = "revision-";

/// Label: the Installation that an object belongs to.
pub const INSTALLATION: &str = "holdfast.dev/installation";
/// Label: which manifest an object was last written from, and what was added to it.
pub const APPLIED: &str = "holdfast.dev/applied";
/// Label: the term of the last leader that voided a write to the object. On the Lease it is an
/// annotation, and the present term.
pub const TERM: &str = "holdfast.dev/term";
/// Label: the resourceVersion that was voided. It makes each stamp a change.
pub const VOIDED: &str = "holdfast.dev/voided";
/// Label: the DaemonSet is `OnDelete` only because Holdfast is rolling it.
pub const ROLLING: &str = "holdfast.dev/rolling";
/// Label: the DaemonSet has its proven template, and the pods with this hash are its canaries.
pub const CANARY: &str = "holdfast.dev/canary";
/// Label: the DaemonSet is new, and its node affinity keeps it to its canaries.
pub const CONFINED: &str = "holdfast.dev/confined";
/// Kubernetes' own, on the pods and templates of a DaemonSet or a StatefulSet.
pub const TEMPLATE_HASH: &str = "controller-revision-hash";
/// Label: the Installation for which a node is being drained.
pub const DRAINING: &str = "holdfast.dev/draining";
/// Label: since when, in seconds since 1970.
pub const DRAINING_SINCE: &str = "holdfast.dev/draining-since";
/// Label: the UID of the owner that an adopted object had.
pub const FORMER_OWNER: &str = "holdfast.dev/former-owner";
/// Label: it is Holdfast that has cordoned the node.
pub const CORDONED: &str = "holdfast.dev/cordoned";
/// Label: the Installation for which a pod checks that images pull.
pub const PULL_CHECK: &str = "holdfast.dev/pull-check";
/// Label: the Installation for which a pod or a Job checks a release.
pub const CHECK: &str = "holdfast.dev/check";
/// Label: the run of hooks that made an object, and its place in that run.
pub const HOOK: &str = "holdfast.dev/hook";
/// Label: the Installation for which a Secret was generated.
pub const GENERATED: &str = "holdfast.dev/generated";
/// Label: the UID of the Installation whose revision a Secret stores.
pub const REVISION_OF: &str = "holdfast.dev/revision-of";
/// Label: the number of that revision.
pub const REVISION: &str = "holdfast.dev/revision";
/// Label: how many Secrets that revision is cut into.
pub const CHUNKS: &str = "holdfast.dev/chunks";
/// Label: the Installation that `pack` made a piece for, by which those of old releases can be found.
pub const PACKED_FOR: &str = "holdfast.dev/packed-for";

/// Annotation on a pod template: it changes when config that the pods use is edited in place.
pub const CONFIG: &str = "holdfast.dev/config";
/// Annotation on a generated Secret: when its certificates expire.
pub const EXPIRES: &str = "holdfast.dev/expires";
/// Annotation on an Installation: a new value asks for another try.
pub const RETRY: &str = "holdfast.dev/retry";
/// Annotation on an Installation: the revision that may go past its canaries.
pub const PROMOTE: &str = "holdfast.dev/promote";
/// Annotation on an Installation: the revision to go back to. After an `@`, any text makes it a new value.
pub const ROLLBACK: &str = "holdfast.dev/rollback";
/// Annotation on an Installation: the files that `pack` found empty, a line each.
pub const EMPTY_FILES: &str = "holdfast.dev/empty-files";
/// Annotation on a pod, from the cluster autoscaler: a drain may evict it though it has local data or no controller.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Annotation on the Lease: the replica that raised the term.
pub const TERM_HOLDER: &str = "holdfast.dev/term-holder";
/// The annotations that a summary keeps. Under any other name, only a label counts.
pub const ANNOTATIONS: [&str; 5] = [EXPIRES, RETRY, PROMOTE, ROLLBACK, EMPTY_FILES];

/// Finalizer on an Installation: deleting it leaves the operator something to do.
pub const FINALIZER: &str = "holdfast.dev/uninstall";
