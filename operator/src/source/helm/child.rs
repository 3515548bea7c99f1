//! Runs `helm template`, with a clean environment, a folder of its own, and limits.

use std::{
    env, fs,
    io::{self, Read},
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::{
    process::{Child, Command},
    sync::Semaphore,
    time::{Instant, timeout},
};

use super::{archive::Archive, gateway::Gateway, message, output::Output, values::Values};
use crate::{
    client::Api,
    source::{MAX_BYTES, SourceError, blocking},
};

/// The hidden command that Helm runs as its post-renderer.
pub const KEEP: &str = "keep-rendered";
const TIME_LIMIT: Duration = Duration::from_secs(60);
const MEMORY_LIMIT_KIB: u64 = 256 << 10;
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// A render that takes longer than this no longer keeps the next one waiting.
const TURN: Duration = Duration::from_secs(3);

/// Each takes up to 110 MiB, within the operator's own limit.
static AT_ONCE: Semaphore = Semaphore::const_new(2);

pub struct Job<'a> {
    pub archive: &'a Archive,
    pub values: &'a Values,
    pub name: &'a str,
    pub namespace: &'a str,
    pub is_upgrade: bool,
    /// With none, `lookup` finds nothing and `.Capabilities` are Helm's defaults.
    pub api: Option<&'a Api>,
    /// The CRDs that will be there before the rest.
    pub future_crds: Vec<Value>,
    pub place: &'a str,
}

enum Ending {
    Exited(ExitStatus),
    Stopped(&'static str),
}

/// How Helm begins when it has rendered, and then cannot look an object up: its CRD is yet to come, or
/// the account may not read it.
const UNCHECKED: [&str; 2] = [
    "unable to build kubernetes objects",
    "unable to continue with install",
];

/// A post-renderer that keeps the objects in a file, and gives Helm none to look up. It is not always
/// used, as Helm rewrites what it passes on, and a text can lose its last newline.
pub fn keep() -> io::Result<()> {
    io::copy(
        &mut io::stdin().take(MAX_BYTES as u64 + 1),
        &mut fs::File::create("templated")?,
    )?;
    io::Write::write_all(
        &mut io::stdout(),
        b"{apiVersion: v1, kind: List, metadata: {name: none}, items: []}\n",
    )
}

impl Job<'_> {
    pub async fn run(&self) -> Result<Output, SourceError> {
        match self.attempt(false).await? {
            Some(output) => Ok(output),
            None => (self.attempt(true).await?).ok_or_else(|| {
                SourceError::invalid(self.place, "Helm cannot look up the objects in its crds/")
            }),
        }
    }

    /// `None` if it has rendered, and has failed to look the objects up.
    async fn attempt(&self, keeps: bool) -> Result<Option<Output>, SourceError> {
        let place = self.place.to_owned();
        let cannot = |error: anyhow::Error| SourceError::Invalid(format!("{place}: {error:#}"));
        let turn = AT_ONCE.acquire().await;
        let folder = tempfile::tempdir()
            .context("Helm needs a temporary folder that it can write to")
            .map_err(cannot)?;
        let gateway = match self.api {
            Some(api) => Some(
                Gateway::open(api, &self.future_crds)
                    .await
                    .map_err(cannot)?,
            ),
            None => None,
        };
        let mut child = self
            .spawn(folder.path(), gateway.as_ref(), keeps)
            .map_err(cannot)?;
        let mut ending = std::pin::pin!(watch(&mut child));
        let early = timeout(TURN, &mut ending).await;
        drop(turn);
        let ending = match early {
            Ok(ending) => ending,
            Err(_) => ending.await,
        };

        if gateway.as_ref().is_some_and(Gateway::has_met_an_outage) {
            return Err(SourceError::Unavailable(format!(
                "{place}: the apiserver did not answer Helm"
            )));
        }
        let read = move |name: &str| {
            let file =
                fs::File::open(folder.path().join(name)).map(|it| it.take(MAX_BYTES as u64 + 1));
            file.and_then(io::read_to_string).unwrap_or_default()
        };
        match ending.map_err(|it| cannot(it.into()))? {
            Ending::Stopped(why) => Err(SourceError::Excessive(format!(
                "{place}: the render was stopped, as it took more than {why}"
            ))),
            Ending::Exited(status) if status.success() => {
                blocking(move || {
                    Output::read(&read("stdout"), &read("templated"), &place).map(Some)
                })
                .await
            }
            Ending::Exited(_) if UNCHECKED.iter().any(|it| read("stderr").contains(it)) => Ok(None),
            Ending::Exited(_) => {
                let has_secrets = self.values.are_secret
                    || gateway.as_ref().is_some_and(Gateway::has_shown_a_secret);
                Err(SourceError::invalid(
                    place,
                    message::of(&read("stderr"), has_secrets),
                ))
            }
        }
    }

    fn spawn(
        &self,
        folder: &Path,
        gateway: Option<&Gateway>,
        keeps: bool,
    ) -> anyhow::Result<Child> {
        let command = json!([{"command": env::current_exe()?, "args": [KEEP]}]);
        let plugin = json!({
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": KEEP,
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": command},
        });
        fs::create_dir_all(folder.join("plugins/keep"))?;
        fs::write(folder.join("plugins/keep/plugin.yaml"), plugin.to_string())?;
        fs::write(
            folder.join("values.json"),
            json!(self.values.merged).to_string(),
        )?;
        fs::write(folder.join("chart.tgz"), &self.archive.bytes)?;

        let mut helm = Command::new("helm");
        helm.env_clear()
            .envs(env::var_os("PATH").map(|it| ("PATH", it)))
            .envs([("HOME", folder), ("HELM_PLUGINS", &folder.join("plugins"))])
            .env("GOMEMLIMIT", "160MiB")
            .args(["template", "--values=values.json", "--include-crds"])
            .args(keeps.then(|| format!("--post-renderer={KEEP}")))
            .arg(format!("--namespace={}", self.namespace))
            .args(self.is_upgrade.then_some("--is-upgrade"));
        if let Some(gateway) = gateway {
            let kubeconfig = json!({
                "current-context": "it",
                "contexts": [{"name": "it", "context": {"cluster": "it"}}],
                "clusters": [{"name": "it", "cluster": {"server": gateway.url}}],
            });
            fs::write(folder.join("kubeconfig"), kubeconfig.to_string())?;
            helm.args([
                "--kubeconfig=kubeconfig",
                "--dry-run=server",
                "--disable-openapi-validation",
                "--take-ownership",
                "--qps=500",
                "--burst-limit=500",
            ]);
        }
        helm.args(["--", self.name, "./chart.tgz"])
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(fs::File::create(folder.join("stdout"))?)
            .stderr(fs::File::create(folder.join("stderr"))?)
            .kill_on_drop(true)
            .spawn()
            .context("cannot run helm; put Helm 4 on the PATH")
    }
}

/// Go's runtime reserves far more address space than it uses, so no rlimit can bound its memory.
async fn watch(child: &mut Child) -> io::Result<Ending> {
    let (deadline, status) = (
        Instant::now() + TIME_LIMIT,
        format!("/proc/{}/status", child.id().unwrap_or_default()),
    );
    loop {
        if let Ok(exit) = timeout(LOOK_AGAIN, child.wait()).await {
            return exit.map(Ending::Exited);
        }
        let status = fs::read_to_string(&status).unwrap_or_default();
        let resident = status.lines().find_map(|it| {
            it.strip_prefix("RssAnon:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        });
        let why = match resident {
            Some(MEMORY_LIMIT_KIB..) => "256 MiB of memory",
            _ if Instant::now() >= deadline => "60 s",
            _ => continue,
        };
        child.kill().await?;
        return Ok(Ending::Stopped(why));
    }
}
