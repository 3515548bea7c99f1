//! The order in which objects are written.

use crate::model::object::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Namespaces,
    Crds,
    Accounts,
    Roles,
    Bindings,
    Config,
    Services,
    Rest,
    Workloads,
    Webhooks,
    DaemonSets,
}

impl Stage {
    pub const ALL: [Self; 11] = [
        Self::Namespaces,
        Self::Crds,
        Self::Accounts,
        Self::Roles,
        Self::Bindings,
        Self::Config,
        Self::Services,
        Self::Rest,
        Self::Workloads,
        Self::Webhooks,
        Self::DaemonSets,
    ];

    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Namespace => Self::Namespaces,
            Kind::CustomResourceDefinition => Self::Crds,
            Kind::ServiceAccount => Self::Accounts,
            Kind::Service => Self::Services,
            Kind::DaemonSet => Self::DaemonSets,
            _ if kind.is_role() => Self::Roles,
            _ if kind.is_binding() => Self::Bindings,
            _ if kind.is_config() => Self::Config,
            _ if kind.is_webhook_or_api_service() => Self::Webhooks,
            _ if kind.pod_spec().is_some() => Self::Workloads,
            _ => Self::Rest,
        }
    }
}
