//! `holdfast run`: the operator.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result};
use holdfast_planner::model::text;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::Connection;
use crate::{
    cluster::Cluster,
    controller::{self, Context},
    leadership::Election,
    report::{Health, server},
    source,
};

#[derive(clap::Args)]
pub struct Run {
    /// The namespace that holds the operator's Lease and revisions
    #[arg(long, env = "HOLDFAST_NAMESPACE", default_value = "holdfast-system")]
    namespace: String,
    /// The folder that has one folder for each `bundle` source
    #[arg(long, value_name = "DIR", default_value = "/bundles")]
    bundle_dir: PathBuf,
    /// Where to serve /healthz, /readyz and /metrics; with no host, on every IPv4 and IPv6 address
    #[arg(long, value_name = "ADDR", default_value = ":8080", value_parser = address)]
    listen: SocketAddr,
    /// How long a standby waits for a leader that has gone silent, in whole seconds
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// The form of the log
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
    /// The operator's own pod, by which it knows that a newer image has taken its place
    #[arg(long, value_name = "NAME", env = "HOLDFAST_POD_NAME")]
    pod_name: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Also takes `:8080`, as Kubernetes' own programs do.
fn address(text: &str) -> Result<SocketAddr> {
    Ok(if text.starts_with(':') {
        format!("[::]{text}").parse()
    } else {
        text.parse()
    }?)
}

fn lease_duration(text: &str) -> Result<Duration> {
    let duration = Duration::try_from(text.parse::<jiff::SignedDuration>()?)?;
    let fits = (1..=600).contains(&duration.as_secs()) && duration.subsec_nanos() == 0;
    anyhow::ensure!(fits, "it must be whole seconds, from 1s to 10m");
    Ok(duration)
}

impl Run {
    pub async fn run(self, connection: Connection) -> Result<()> {
        start_logging(self.log_format);
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut stopped = std::pin::pin!(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });

        let cluster = Cluster::new(connection.open().await?, &self.namespace, self.pod_name);
        let health = Arc::new(Health::default());
        let listener = server::listen(self.listen).with_context(|| {
            format!("cannot listen on {}; choose another --listen", self.listen)
        })?;
        tokio::spawn(server::serve(
            listener,
            health.clone(),
            cluster.metrics.clone(),
        ));

        let mut election = Election::new(cluster.clone(), health.clone(), self.lease_duration)?;
        let settings = source::Settings {
            bundle_dir: self.bundle_dir,
        };
        let context = Arc::new(Context {
            cluster: cluster.clone(),
            health,
            settings,
        });
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            namespace = self.namespace,
            "standing by"
        );
        loop {
            let term = tokio::select! {
                term = election.campaign() => term,
                () = &mut stopped => return Ok(()),
            };
            tracing::info!(term = term.number(), identity = term.holder(), "leading");
            cluster.metrics.leading(Some(term.number()));
            let stopping = tokio::select! {
                () = election.hold(&term) => false,
                () = controller::run(context.clone(), term.clone()) => false,
                () = &mut stopped => true,
            };
            cluster.metrics.leading(None);
            if stopping {
                election.step_down(&term).await;
                tracing::info!(term = term.number(), "stepped down");
                return Ok(());
            }
        }
    }
}

/// `RUST_LOG` sets the level. The libraries are off unless it names them, as they log each failed
/// request as an error, and the operator reports those that matter.
fn start_logging(format: LogFormat) {
    let asked = std::env::var("RUST_LOG").unwrap_or("info".into());
    let filter = EnvFilter::new(format!(
        "kube=off,kube_client=off,kube_runtime=off,kube_leader_election=off,oci_client=off,{asked}"
    ));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| SafeStderr)
        .with_target(false);
    match format {
        LogFormat::Text => log.with_ansi(false).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// The log quotes names and messages that come from manifests. Each entry is written whole.
struct SafeStderr;

impl Write for SafeStderr {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let safe = text::escaped(&String::from_utf8_lossy(entry));
        io::stderr().write_all(safe.as_bytes())?;
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
