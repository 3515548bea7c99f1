//! The kinds that Holdfast has a rule for. Every other kind is handled alike.

use holdfast_crds::KindRef;

use super::ObjectKey;

macro_rules! kinds {
    ($($kind:ident: $group:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($kind,)*
            Other,
        }

        impl Kind {
            pub fn of(group: &str, kind: &str) -> Self {
                match (group, kind) {
                    $(($group, stringify!($kind)) => Self::$kind,)*
                    _ => Self::Other,
                }
            }

            fn names(self) -> (&'static str, &'static str) {
                match self {
                    $(Self::$kind => ($group, stringify!($kind)),)*
                    Self::Other => ("", ""),
                }
            }
        }
    };
}

kinds! {
    ConfigMap: "",
    Event: "",
    LimitRange: "",
    Namespace: "",
    Node: "",
    PersistentVolume: "",
    PersistentVolumeClaim: "",
    Pod: "",
    ResourceQuota: "",
    Secret: "",
    Service: "",
    ServiceAccount: "",
    MutatingWebhookConfiguration: "admissionregistration.k8s.io",
    ValidatingAdmissionPolicy: "admissionregistration.k8s.io",
    ValidatingAdmissionPolicyBinding: "admissionregistration.k8s.io",
    ValidatingWebhookConfiguration: "admissionregistration.k8s.io",
    CustomResourceDefinition: "apiextensions.k8s.io",
    APIService: "apiregistration.k8s.io",
    ControllerRevision: "apps",
    DaemonSet: "apps",
    Deployment: "apps",
    ReplicaSet: "apps",
    StatefulSet: "apps",
    HorizontalPodAutoscaler: "autoscaling",
    CronJob: "batch",
    Job: "batch",
    Installation: "holdfast.dev",
    Ingress: "networking.k8s.io",
    IngressClass: "networking.k8s.io",
    NetworkPolicy: "networking.k8s.io",
    RuntimeClass: "node.k8s.io",
    PodDisruptionBudget: "policy",
    ClusterRole: "rbac.authorization.k8s.io",
    ClusterRoleBinding: "rbac.authorization.k8s.io",
    Role: "rbac.authorization.k8s.io",
    RoleBinding: "rbac.authorization.k8s.io",
    PriorityClass: "scheduling.k8s.io",
    CSIDriver: "storage.k8s.io",
    CSINode: "storage.k8s.io",
    StorageClass: "storage.k8s.io",
}

impl Kind {
    /// The kind at `v1`, where every supported Kubernetes serves all of these.
    pub fn v1(self) -> KindRef {
        let (group, kind) = self.names();
        let api_version = match group {
            "" => "v1".into(),
            group => format!("{group}/v1"),
        };
        let kind = kind.into();
        KindRef { api_version, kind }
    }

    pub fn key(self, namespace: &str, name: &str) -> ObjectKey {
        let KindRef { api_version, kind } = self.v1();
        ObjectKey::new(&api_version, &kind, namespace, name)
    }

    /// Whether its pods are what Ready is judged by.
    pub fn is_workload(self) -> bool {
        self.has_replicas() || matches!(self, Self::DaemonSet | Self::Job)
    }

    pub fn has_replicas(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet)
    }

    pub fn is_role(self) -> bool {
        matches!(self, Self::Role | Self::ClusterRole)
    }

    pub fn is_binding(self) -> bool {
        matches!(self, Self::RoleBinding | Self::ClusterRoleBinding)
    }

    pub fn is_config(self) -> bool {
        matches!(self, Self::ConfigMap | Self::Secret)
    }

    pub fn is_webhook(self) -> bool {
        matches!(
            self,
            Self::MutatingWebhookConfiguration | Self::ValidatingWebhookConfiguration
        )
    }

    /// Whether it makes the apiserver call a Service.
    pub fn is_webhook_or_api_service(self) -> bool {
        self.is_webhook() || self == Self::APIService
    }

    /// Whether it can make the apiserver refuse a write or a pod.
    pub fn is_admission(self) -> bool {
        use Kind::*;
        self.is_webhook_or_api_service()
            || matches!(self, LimitRange | ResourceQuota)
            || matches!(
                self,
                ValidatingAdmissionPolicy | ValidatingAdmissionPolicyBinding
            )
    }

    /// Whether deleting it can lose data, so that only `Purge` does (P6).
    pub fn holds_data(self) -> bool {
        matches!(
            self,
            Self::CustomResourceDefinition
                | Self::Namespace
                | Self::PersistentVolume
                | Self::PersistentVolumeClaim
        )
    }

    /// Where its pod spec is, if it has one.
    pub fn pod_spec(self) -> Option<&'static str> {
        match self {
            Self::Pod => Some("/spec"),
            Self::CronJob => Some("/spec/jobTemplate/spec/template/spec"),
            _ if self.is_workload() || self == Self::ReplicaSet => Some("/spec/template/spec"),
            _ => None,
        }
    }
}
