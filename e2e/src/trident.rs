//! NetApp Trident's own programs on real nodes, with its `fake` backend.
//!
//! Its manifests are what its `tridentctl` writes. The nodes get an image for each name in them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    Cluster, condition, documents, eventually_within,
    image::{Image, Layer},
    json::{items, text, with},
    programs, repository,
};

const OPERATOR: &str = "trident-operator";

pub struct Trident<'a> {
    cluster: &'a Cluster,
    pub old: TridentRelease,
    pub new: TridentRelease,
}

pub struct TridentRelease {
    pub version: String,
    programs: PathBuf,
    /// The folder that `tridentctl` has written.
    pub setup: PathBuf,
}

impl TridentRelease {
    /// The driver's manifests, and the CSIDriver of our example.
    pub fn manifests(&self) -> Vec<Value> {
        let written = fs::read_dir(&self.setup)
            .unwrap()
            .map(|it| it.unwrap().path());
        written
            .chain([example("csi-driver.yaml")])
            .flat_map(|it| read(&it))
            .collect()
    }

    /// What installs trident-operator.
    fn operator(&self) -> Vec<Value> {
        let files = [
            "namespace.yaml",
            "crds/trident.netapp.io_tridentorchestrators_crd_post1.16.yaml",
            "bundle.yaml",
        ];
        files
            .iter()
            .flat_map(|it| read(&self.programs.join("deploy").join(it)))
            .collect()
    }

    pub fn operator_image(&self) -> String {
        images(&self.operator()).pop_first().expect("a Deployment")
    }

    /// The image of this name: the driver's, its operator's, or a sidecar's.
    fn image(&self, name: &str) -> Image {
        let repository = name
            .rsplit('/')
            .next()
            .and_then(|it| it.split(':').next())
            .unwrap();
        let add = |layer: Layer, path: &str, source: PathBuf| layer.program(path, &source).unwrap();
        let (path, own) = (format!("/{repository}"), |it| self.programs.join(it));
        let layer = match repository {
            "trident" => {
                let layer = add(Layer::default(), "/bin/tridentctl", own("tridentctl"));
                add(layer, "/trident_orchestrator", own("trident_orchestrator"))
            }
            OPERATOR => add(Layer::default(), &path, own(OPERATOR)),
            sidecar => add(Layer::default(), &path, own("../sidecars").join(sidecar)),
        };
        Image::new(layer, &[&path])
    }
}

fn example(file: &str) -> PathBuf {
    repository().join("manifests/examples/trident").join(file)
}

fn read(file: &Path) -> Vec<Value> {
    documents(
        &fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display())),
    )
}

fn images(objects: &[Value]) -> BTreeSet<String> {
    let containers = objects
        .iter()
        .flat_map(|it| items(&it["spec"]["template"]["spec"]["containers"]));
    containers.map(|it| text(&it["image"]).into()).collect()
}

impl<'a> Trident<'a> {
    pub const CONTROLLER: &'static str = "app=controller.csi.trident.netapp.io";
    pub const PLUGINS: &'static str = "app=node.csi.trident.netapp.io";
    pub const DRIVER: &'static str = "csi.trident.netapp.io";
    /// Its probes alone take twenty seconds for each pod.
    pub const PATIENCE: Duration = Duration::from_mins(6);

    /// Where its programs are, or `None` if the test is skipped.
    pub fn programs() -> Option<PathBuf> {
        programs::supplied("trident")
    }

    /// Makes the oldest and the newest release ready to be installed.
    pub async fn prepare(cluster: &'a Cluster, programs: &Path) -> Self {
        let folders = fs::read_dir(programs)
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string().unwrap());
        let mut versions = BTreeSet::from_iter(folders.filter(|it| it != "sidecars"));
        let release = async |version: Option<String>| {
            let version = version.expect("two releases of Trident");
            let (programs, folder) = (
                programs.join(&version),
                cluster.dir().join(format!("trident-{version}")),
            );
            fs::create_dir(&folder).unwrap();
            let generate = [
                "install",
                "--namespace",
                "trident",
                "--generate-custom-yaml",
                "--exclude-autosupport",
            ];
            cluster
                .command(programs.join("tridentctl"))
                .current_dir(&folder)
                .args(generate)
                .success()
                .await;
            TridentRelease {
                version,
                programs,
                setup: folder.join("setup"),
            }
        };
        let (old, new) = (
            release(versions.pop_first()).await,
            release(versions.pop_last()).await,
        );
        let mut loaded = BTreeSet::new();
        for release in [&old, &new] {
            for name in images(&release.manifests())
                .into_iter()
                .filter(|it| loaded.insert(it.clone()))
            {
                cluster.real().load(release.image(&name), &[name]).await;
            }
        }
        cluster.real().route_services(cluster.client()).await;
        Self { cluster, old, new }
    }

    /// The Installation of our example, with no source.
    pub fn installation() -> Value {
        read(&example("installation.yaml")).remove(0)
    }

    /// What `holdfast pack` makes of a release, as in the guide.
    pub async fn packed(&self, release: &TridentRelease) -> String {
        let pack = self
            .cluster
            .holdfast(&["pack", "trident", "--with"])
            .args([example("installation.yaml")]);
        pack.args(["-f"])
            .args([&release.setup, &example("csi-driver.yaml")])
            .success()
            .await
    }

    pub async fn load_operator(&self, release: &TridentRelease) {
        let name = release.operator_image();
        self.cluster
            .real()
            .load(release.image(&name), &[name])
            .await;
    }

    /// Applies trident-operator's manifests, and asks it for a Trident.
    pub async fn deploy_operator(&self, release: &TridentRelease) {
        for object in release.operator() {
            self.cluster.apply(&object).await;
        }
        let spec = json!({"namespace": "trident", "excludeAutosupport": true});
        let orchestrator = json!({"apiVersion": "trident.netapp.io/v1", "kind": "TridentOrchestrator", "metadata": {"name": "trident"}});
        self.cluster.apply(&with(orchestrator, "/spec", spec)).await;
    }

    /// Whether the controller and every node's plugin are Ready on this release, and every kubelet has the driver.
    pub async fn runs(&self, release: &TridentRelease) -> Result<(), String> {
        let (cluster, nodes) = (self.cluster, self.cluster.list("CSINode", "").await);
        for (selector, count) in [(Self::CONTROLLER, 1), (Self::PLUGINS, nodes.len())] {
            let pods = cluster.list("Pod", selector).await;
            let is_on_it = |it: &Value| {
                text(&it["spec"]["containers"][0]["image"]).ends_with(&release.version)
            };
            if pods.len() != count || !pods.iter().all(|it| is_on_it(it) && Self::serves(it)) {
                return Err(format!("{selector} is not Ready on {}", release.version));
            }
        }
        let unregistered = nodes
            .iter()
            .find(|it| it["spec"]["drivers"][0]["name"] != Self::DRIVER);
        unregistered.map_or(Ok(()), |it| {
            Err(format!("{} lacks the driver", it["metadata"]["name"]))
        })
    }

    pub fn serves(pod: &Value) -> bool {
        condition(pod, "Ready")["status"] == "True"
            && pod["metadata"]["deletionTimestamp"].is_null()
    }

    pub async fn wait_running(&self, release: &TridentRelease) {
        eventually_within(Self::PATIENCE, "Trident to run", async || {
            self.runs(release).await
        })
        .await;
    }

    /// Adds the backend, and the StorageClass `fake` for it.
    pub async fn add_backend(&self) {
        let pool = json!({"attributes": {}, "sizeBytes": 1_u64 << 40});
        let backend = json!({"version": 1, "storageDriverName": "fake", "instanceName": "fake", "protocol": "file", "pools": {"pool": pool}});
        let exec = [
            "exec",
            "--stdin",
            "--namespace=trident",
            "deployment/trident-controller",
            "--container=trident-main",
            "--",
        ];
        let kubectl = self.cluster.program("kubectl").await.args(exec);
        kubectl
            .args(["tridentctl", "create", "backend", "--filename=-"])
            .stdin(backend.to_string())
            .success()
            .await;
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fake"}, "provisioner": Self::DRIVER});
        self.cluster.apply(&class).await;
    }

    /// Asks for a volume, which takes the controller, its provisioner and their account. `Err` until it is bound.
    pub async fn claim(&self, name: &str) -> Result<(), String> {
        let spec = json!({"storageClassName": "fake", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": "default", "name": name}, "spec": spec});
        let phase = self.cluster.apply(&claim).await["status"]["phase"].take();
        (phase == "Bound")
            .then_some(())
            .ok_or(format!("claim {name} is {phase}"))
    }

    pub async fn provision(&self, name: &str) {
        eventually_within(Self::PATIENCE, "a volume", async || self.claim(name).await).await;
    }
}
