//! Real kubelets with containerd, each in namespaces of its own. They need root.
//!
//! A node has no network interface to the outside, so the host's network is never changed and no
//! image can be pulled. `network` joins it to the apiserver. Pods on different nodes can reach
//! each other only through [`RealNodes::route_services`], and there is no DNS.

mod network;
mod services;
mod settings;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use futures::future::join_all;
use tokio::task::JoinSet;

use crate::{
    Invocation, Process, Sample,
    control_plane::{ControlPlane, EGRESS_SOCKET, SERVICE_IP, SERVICE_RANGE},
    eventually,
    image::Image,
    process::{Sandbox, read_log, tail},
    programs,
};

const MAX_NODES: usize = 3;
const NAMESPACES: [&str; 6] = [
    "--net",
    "--uts",
    "--pid",
    "--mount-proc",
    "--fork",
    "--kill-child",
];
const PAUSE_IMAGE: &str = "holdfast.invalid/pause:1";

/// The controls of a cluster's real nodes.
pub struct RealNodes {
    relays: Mutex<JoinSet<()>>,
    networks: Arc<Vec<network::Network>>,
    nodes: Vec<Node>,
    sandbox: Arc<Sandbox>,
}

struct Node {
    name: String,
    number: u8,
    dir: PathBuf,
    /// `unshare`, whose child is the node's first process.
    process: Process,
}

/// Why this machine cannot run real nodes, if it cannot.
pub(crate) fn check_machine() -> Result<(), String> {
    if !rustix::process::geteuid().is_root() {
        return Err("real kubelets need root".into());
    }
    let needed = [
        "containerd",
        "ctr",
        "runc",
        "busybox",
        "ip",
        "iptables",
        "unshare",
        "nsenter",
    ];
    let mut missing: Vec<_> = needed
        .into_iter()
        .filter(|name| programs::on_path(name).is_none())
        .collect();
    missing.extend(
        settings::cni_plugins()
            .is_none()
            .then_some("the CNI plugins"),
    );
    if !missing.is_empty() {
        return Err(format!(
            "real kubelets need {}; on Debian, install containerd, runc, containernetworking-plugins, \
             busybox-static, iproute2 and iptables",
            missing.join(", ")
        ));
    }
    match Command::new("unshare")
        .args(NAMESPACES)
        .arg("true")
        .stderr(Stdio::null())
        .status()
    {
        Ok(status) if status.success() => Ok(()),
        _ => Err("real kubelets need the right to create namespaces".into()),
    }
}

impl RealNodes {
    pub(crate) async fn start(
        sandbox: Arc<Sandbox>,
        control_plane: &ControlPlane,
        count: usize,
        cni: bool,
    ) -> Self {
        assert!(
            count <= MAX_NODES,
            "a cluster has at most {MAX_NODES} real nodes"
        );
        let kubelet = programs::path("kubelet").await;
        let nodes: Vec<_> = (1..=count as u8)
            .map(|number| Node::spawn(&sandbox, number, &kubelet, cni))
            .collect();

        let mut relays = JoinSet::new();
        let mut networks = Vec::new();
        for node in &nodes {
            node.wait_for_file("prepared").await;
            let network = network::Network::open(node.number, &node.namespace("net"));
            relays.spawn(network.relay_to_apiserver(control_plane.port.number()));
            networks.push(network);

            let user = format!("system:node:{}", node.name);
            let kubeconfig = control_plane.authority.kubeconfig(
                &format!("https://{SERVICE_IP}"),
                &user,
                Some("system:masters"),
            );
            let staged = sandbox.write(&format!("{}/kubeconfig.new", node.name), kubeconfig);
            fs::rename(staged, node.dir.join("kubeconfig")).expect("the node's folder exists");
        }
        let networks = Arc::new(networks);
        relays.spawn(network::serve_egress(
            &sandbox.dir.join(EGRESS_SOCKET),
            networks.clone(),
        ));

        let this = Self {
            relays: Mutex::new(relays),
            networks,
            nodes,
            sandbox,
        };
        let busybox = |entrypoint| Image::busybox(entrypoint).expect("an image of busybox");
        this.load(
            busybox(&["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]),
            &[PAUSE_IMAGE],
        )
        .await;
        this.load(busybox(&["sh"]), &[crate::image::BUSYBOX]).await;
        this.load_sample(&["v1", "v2", "v3"]).await;
        this
    }

    /// From now on, pods can reach the address of every Service.
    pub async fn route_services(&self, client: kube::Client) {
        for node in &self.nodes {
            let route = ["ip", "route", "add", "local", SERVICE_RANGE, "dev", "lo"];
            self.command(&node.name).args(route).success().await;
        }
        self.relays
            .lock()
            .unwrap()
            .spawn(services::serve(client, self.networks.clone()));
    }

    /// Gives every node an image, under each of `names`.
    pub async fn load(&self, image: Image, names: &[impl ToString]) {
        let archive =
            tempfile::NamedTempFile::new_in(&self.sandbox.dir).expect("a file for the image");
        let (names, path): (Vec<_>, _) = (
            names.iter().map(ToString::to_string).collect(),
            archive.path().to_owned(),
        );
        let written = tokio::task::spawn_blocking(move || image.write(&names, &path)).await;
        written.expect("the writer ran").expect("an image archive");
        let import = |node: &Node| {
            self.command(&node.name)
                .args(["ctr", "--namespace=k8s.io", "images", "import"])
                .args([archive.path()])
                .success()
        };
        join_all(self.nodes.iter().map(import)).await;
    }

    /// Loads the sample add-on's image under more tags than `v1`, `v2` and `v3`, which every node has.
    pub async fn load_sample(&self, tags: &[&str]) {
        let names: Vec<_> = tags.iter().map(|tag| Sample::image(tag)).collect();
        self.load(Sample::container_image(), &names).await;
    }

    /// Runs the program given as its first argument inside a node.
    pub fn command(&self, node: &str) -> Invocation {
        let node = self.node(node);
        let mut command = self.sandbox.command("nsenter");
        for (flag, namespace) in [
            ("net", "net"),
            ("mount", "mnt"),
            ("uts", "uts"),
            ("pid", "pid_for_children"),
        ] {
            command.arg(format!("--{flag}={}", node.namespace(namespace).display()));
        }
        Invocation::new(command)
    }

    /// The configuration that a node needs in `/etc/cni/net.d`, for an add-on to install there.
    pub fn cni_configuration(&self, node: &str) -> String {
        settings::cni(self.node(node).number).to_string()
    }

    /// Freezes a kubelet and returns at once. Its containers go on running.
    /// [`crate::Cluster::stop_node`] also waits until that is noticed.
    pub async fn stop_kubelet(&self, node: &str) {
        self.signal_kubelet(node, "STOP").await;
    }

    pub(crate) async fn resume_kubelet(&self, node: &str) {
        self.signal_kubelet(node, "CONT").await;
    }

    async fn signal_kubelet(&self, node: &str, signal: &str) {
        let pid = self.node(node).wait_for_file("kubelet.pid").await;
        self.command(node)
            .args(["sh", "-c", &format!("kill -s {signal} {pid}")])
            .success()
            .await;
    }

    fn node(&self, name: &str) -> &Node {
        self.nodes
            .iter()
            .find(|node| node.name == name)
            .unwrap_or_else(|| panic!("there is no {name}"))
    }

    /// The end of the log of each kubelet and of each container, the operator's among them.
    fn print_logs(&self) {
        for node in &self.nodes {
            let containers = fs::read_dir(node.dir.join("log/containers"))
                .into_iter()
                .flatten()
                .flatten();
            for link in containers {
                // The link is absolute, in the node's view of the files.
                let Ok(target) = fs::read_link(link.path()) else {
                    continue;
                };
                let path = node
                    .dir
                    .join(target.strip_prefix("/var").unwrap_or(&target));
                eprintln!(
                    "--- {} {}\n{}",
                    node.name,
                    target.display(),
                    tail(&read_log(&path), 30)
                );
            }
            eprintln!(
                "--- {} kubelet\n{}",
                node.name,
                tail(&read_log(&node.dir.join("kubelet.log")), 5)
            );
        }
    }
}

impl Drop for RealNodes {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
    }
}

impl Node {
    fn spawn(sandbox: &Sandbox, number: u8, kubelet: &Path, cni: bool) -> Self {
        let name = format!("node-{number}");
        sandbox.write(&format!("{name}/containerd.toml"), settings::containerd());
        sandbox.write(
            &format!("{name}/kubelet.json"),
            settings::kubelet().to_string(),
        );
        if cni {
            sandbox.write(
                &format!("{name}/cni/10-pods.conflist"),
                settings::cni(number).to_string(),
            );
        }
        let dir = sandbox.dir.join(&name);
        let mut command = sandbox.command("unshare");
        command
            .current_dir(&dir)
            .env("GOGC", "400")
            .args(NAMESPACES);
        command.args(["sh", "-c", include_str!("node.sh"), "node", &name]);
        command
            .arg(network::node_address(number).to_string())
            .arg(SERVICE_IP)
            .arg(kubelet);
        Self {
            process: sandbox.spawn(&name, &mut command),
            name,
            number,
            dir,
        }
    }

    fn namespace(&self, kind: &str) -> PathBuf {
        format!("/proc/{}/ns/{kind}", self.process.pid()).into()
    }

    async fn wait_for_file(&self, name: &str) -> String {
        eventually(&format!("{} to write {name}", self.name), async || {
            self.process.assert_running();
            fs::read_to_string(self.dir.join(name))
                .map_err(|_| tail(&read_log(&self.dir.join("containerd.log")), 5))
        })
        .await
    }
}
