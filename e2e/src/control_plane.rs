//! etcd, the apiserver, the controller-manager and the scheduler, tuned to start cheaply.

use std::{
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use kube::Client;
use serde_json::json;

use crate::{
    Port, Process,
    etcd::Etcd,
    eventually,
    pki::{self, Authority},
    process::Sandbox,
    programs,
};

/// The address of the `kubernetes` Service.
pub(crate) const SERVICE_IP: &str = "10.96.0.1";
pub(crate) const SERVICE_RANGE: &str = "10.96.0.0/16";
/// The apiserver reaches nodes, pods and Services only through this socket, never over the host's
/// network. Real nodes serve it; without them such calls fail at once.
pub(crate) const EGRESS_SOCKET: &str = "egress.sock";

const CONTROLLERS: &str = "deployment,replicaset,daemonset,statefulset,job,ttl-after-finished,\
    garbagecollector,podgc,namespace,serviceaccount,serviceaccount-token,root-ca-cert-publisher,\
    clusterrole-aggregation,nodelifecycle,taint-eviction-controller,endpoint,endpointslice,\
    persistentvolume-binder,pv-protection,pvc-protection,resourcequota,disruption";

/// How many requests the controllers and the scheduler allow themselves.
#[derive(Clone, Copy, PartialEq)]
pub enum RateLimits {
    /// As Kubernetes comes: 20 and 50 a second.
    Stock,
    /// More than the apiserver can serve.
    Lifted,
}

pub(crate) struct ControlPlane {
    pub authority: Authority,
    pub client: Client,
    pub kubeconfig: PathBuf,
    node_grace: Duration,
    rate_limits: RateLimits,
    webhooks: bool,
    /// All but etcd.
    running: Mutex<Vec<Process>>,
    pub etcd: Etcd,
    pub port: Port,

    sandbox: Arc<Sandbox>,
}

impl ControlPlane {
    pub async fn start(
        sandbox: Arc<Sandbox>,
        node_grace: Duration,
        rate_limits: RateLimits,
        webhooks: bool,
    ) -> Self {
        let (port, etcd) = (Port::reserve(), Etcd::start(sandbox.clone()).await);
        let authority = Authority::new();
        write_settings(&sandbox, &authority);
        let server = format!("https://{port}");
        for user in ["system:kube-controller-manager", "system:kube-scheduler"] {
            let name = user.trim_start_matches("system:");
            sandbox.write(
                &format!("{name}.kubeconfig"),
                authority.kubeconfig(&server, user, Some("system:masters")),
            );
        }
        let admin = authority.kubeconfig(&server, "admin", Some("system:masters"));
        let this = Self {
            authority,
            client: pki::client(&admin).await,
            kubeconfig: sandbox.write("kubeconfig", &admin),
            node_grace,
            rate_limits,
            webhooks,
            running: Mutex::default(),
            etcd,
            port,

            sandbox,
        };
        this.start_apiserver().await;
        this
    }

    pub fn kubeconfig_for(&self, user: &str, group: Option<&str>) -> String {
        self.authority
            .kubeconfig(&format!("https://{}", self.port), user, group)
    }

    /// The controllers stop and start with the apiserver. Left running, they would take the outage
    /// for the death of every node, and then sit out their watches' back-off.
    pub fn stop_apiserver(&self) {
        self.running.lock().unwrap().clear();
    }

    pub async fn start_apiserver(&self) {
        let apiserver = self
            .sandbox
            .spawn("kube-apiserver", &mut self.apiserver().await);
        eventually("the apiserver to be ready", async || {
            apiserver.assert_running();
            let request = http::Request::get("/readyz")
                .body(Vec::new())
                .expect("a request");
            self.client
                .request_text(request)
                .await
                .map_err(|error| error.to_string())
        })
        .await;
        let running = vec![
            apiserver,
            self.sandbox.spawn(
                "kube-controller-manager",
                &mut self.controller_manager().await,
            ),
            self.sandbox.spawn(
                "kube-scheduler",
                &mut self.controller("kube-scheduler").await,
            ),
        ];
        *self.running.lock().unwrap() = running;
    }

    pub fn assert_running(&self) {
        self.etcd.assert_running();
        let running = self
            .running
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        running.iter().for_each(Process::assert_running);
    }

    async fn apiserver(&self) -> Command {
        let mut command = programs::go_command(&self.sandbox, "kube-apiserver").await;
        command.args([
            &format!("--etcd-servers=http://{}", self.etcd.port),
            &format!("--secure-port={}", self.port.number()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
            "--client-ca-file=ca.crt",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            "--allow-privileged",
            "--egress-selector-config-file=egress.json",
            "--enable-aggregator-routing",
            "--kubelet-preferred-address-types=InternalIP",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.jsonl",
            "--audit-log-maxsize=100000",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ]);
        if !self.webhooks {
            command.arg(
                "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
            );
        }
        command
    }

    async fn controller_manager(&self) -> Command {
        let mut command = self.controller("kube-controller-manager").await;
        command.args([
            &format!("--controllers={CONTROLLERS}"),
            &format!(
                "--node-monitor-grace-period={}ms",
                self.node_grace.as_millis()
            ),
            "--node-monitor-period=500ms",
            "--node-eviction-rate=100",
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=accounts.key",
        ]);
        command
    }

    async fn controller(&self, name: &str) -> Command {
        let mut command = programs::go_command(&self.sandbox, name).await;
        command
            .arg(format!("--kubeconfig={name}.kubeconfig"))
            .args(["--leader-elect=false", "--secure-port=0"]);
        if self.rate_limits == RateLimits::Lifted {
            command.args(["--kube-api-qps=500", "--kube-api-burst=1000"]);
        }
        command
    }
}

fn write_settings(sandbox: &Sandbox, authority: &Authority) {
    let hosts = ["127.0.0.1", SERVICE_IP, "kubernetes.default.svc"];
    let server = authority.issue("kube-apiserver", None, &hosts);
    sandbox.write("ca.crt", authority.certificate());
    sandbox.write("apiserver.crt", server.certificate);
    sandbox.write("apiserver.key", server.key);

    let accounts = pki::new_key();
    sandbox.write("accounts.key", accounts.serialize_pem());
    sandbox.write("accounts.pub", accounts.public_key_pem());

    let audit = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "None", "userGroups": ["system:masters"], "namespaces": ["kube-node-lease"]},
            {"level": "Metadata"},
        ],
    });
    sandbox.write("audit-policy.json", audit.to_string());

    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": {
            "proxyProtocol": "HTTPConnect",
            "transport": {"uds": {"udsName": sandbox.dir.join(EGRESS_SOCKET)}},
        }}],
    });
    sandbox.write("egress.json", egress.to_string());
}
