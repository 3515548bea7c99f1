//! The operator under test, as a process beside the cluster.

use std::{ffi::OsStr, fs, ops::Deref, path::Path, sync::atomic::Ordering};

use kube::client::Body;
use serde_json::{Value, json};

use super::Cluster;
use crate::{Invocation, Port, Process, Proxy, condition, documents, eventually, pki, repository};

/// Where the operator keeps its Lease and revisions.
pub const OPERATOR_NAMESPACE: &str = "holdfast-system";

/// One replica, killed when this is dropped. Signals and its log come from [`Process`].
pub struct Operator {
    process: Process,
    user: String,
    proxy: Option<Proxy>,
    port: Port,
}

/// The settings of an [`Operator`].
#[must_use]
pub struct OperatorBuilder<'a> {
    cluster: &'a Cluster,
    invocation: Invocation,
    rules: Option<Value>,
    proxied: bool,
    proxy: Option<Proxy>,
    user: String,
}

impl Cluster {
    /// Starts a replica with the default settings, and waits until it is ready.
    pub async fn start_operator(&self) -> Operator {
        self.operator().start().await
    }

    /// A new replica, with a user of its own: `operator-1`, `operator-2` and so on.
    pub fn operator(&self) -> OperatorBuilder<'_> {
        let number = self.operators_started.fetch_add(1, Ordering::Relaxed) + 1;
        OperatorBuilder {
            cluster: self,
            invocation: self.holdfast(&["run", "--namespace", OPERATOR_NAMESPACE]),
            rules: None,
            proxied: false,
            proxy: None,
            user: format!("operator-{number}"),
        }
    }

    /// Installs the Installation CRD and the operator's namespace, the first time it is called.
    pub async fn install_crd(&self) {
        let install = async || {
            let crd = fs::read_to_string(repository().join("crds/installations.yaml"));
            self.apply(&documents(&crd.expect("the generated CRD"))[0])
                .await;
            self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": OPERATOR_NAMESPACE}})).await;
            self.wait_for(
                "CustomResourceDefinition",
                "installations.holdfast.dev",
                "to be Established",
                |crd| condition(crd, "Established")["status"] == "True",
            )
            .await;
        };
        self.crd_installed.get_or_init(install).await;
    }

    /// Gives a user these RBAC rules, in place of any that an earlier call gave.
    pub async fn grant(&self, user: &str, rules: Value) {
        self.apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": user},
            "rules": rules,
        }))
        .await;
        self.bind(user, user).await;
    }

    pub(crate) async fn bind(&self, user: &str, role: &str) {
        self.apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": user},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}],
        }))
        .await;
    }
}

impl OperatorBuilder<'_> {
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.invocation = self.invocation.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.invocation = self.invocation.env(name, value);
        self
    }

    pub fn bundle_dir(self, dir: &Path) -> Self {
        self.args([OsStr::new("--bundle-dir"), dir.as_os_str()])
    }

    /// For example `"3s"`.
    pub fn lease_duration(self, duration: &str) -> Self {
        self.args(["--lease-duration", duration])
    }

    /// These RBAC rules instead of `cluster-admin`. [`Cluster::grant`] changes them later.
    pub fn rules(mut self, rules: Value) -> Self {
        self.rules = Some(rules);
        self
    }

    /// Puts a fault proxy between it and the apiserver.
    pub fn proxied(mut self) -> Self {
        self.proxied = true;
        self
    }

    /// Like [`Self::proxied`], and gives the proxy now, for faults that must be in place from the first request.
    pub async fn proxy(&mut self) -> &Proxy {
        match &mut self.proxy {
            Some(proxy) => proxy,
            empty => empty.insert(self.cluster.proxy(&self.user).await),
        }
    }

    /// Starts it, and waits until `/readyz` says so.
    pub async fn start(self) -> Operator {
        let operator = self.spawn().await;
        operator.wait_ready().await;
        operator
    }

    /// Starts it without waiting.
    pub async fn spawn(mut self) -> Operator {
        if self.proxied {
            self.proxy().await;
        }
        let Self {
            cluster,
            invocation,
            rules,
            proxy,
            user,
            ..
        } = self;
        cluster.install_crd().await;
        match rules {
            Some(rules) => cluster.grant(&user, rules).await,
            None => cluster.bind(&user, "cluster-admin").await,
        }
        let kubeconfig = match &proxy {
            Some(proxy) => cluster.write_file(&format!("users/{user}"), proxy.kubeconfig()),
            None => cluster.kubeconfig_for(&user),
        };
        let port = Port::reserve();
        let invocation = invocation
            .env("KUBECONFIG", kubeconfig)
            .args(["--listen", &port.to_string()]);
        Operator {
            process: cluster.spawn(&user, invocation),
            user,
            proxy,
            port,
        }
    }
}

impl Operator {
    /// Its name in the audit log.
    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy
            .as_ref()
            .expect("this operator was not started with `proxied`")
    }

    /// The status code and body of one of its endpoints, such as `/healthz`.
    pub async fn http(&self, path: &str) -> Result<(u16, String), String> {
        let server = json!({"server": format!("http://{}", self.port)});
        let client = pki::client(&pki::kubeconfig(server, json!({}))).await;
        let request = http::Request::get(path)
            .body(Body::empty())
            .expect("a valid path");
        let response = client
            .send(request)
            .await
            .map_err(|error| error.to_string())?;
        let code = response.status().as_u16();
        let body = response
            .into_body()
            .collect_bytes()
            .await
            .map_err(|error| error.to_string())?;
        Ok((code, String::from_utf8_lossy(&body).into_owned()))
    }

    pub async fn metrics(&self) -> String {
        match self.http("/metrics").await {
            Ok((200, body)) => body,
            other => panic!("{} answered /metrics with {other:?}", self.user),
        }
    }

    pub async fn wait_ready(&self) {
        eventually(&format!("{} to be ready", self.user), async || {
            self.assert_running();
            match self.http("/readyz").await? {
                (200, _) => Ok(()),
                other => Err(format!("{other:?}")),
            }
        })
        .await;
    }
}

impl Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
