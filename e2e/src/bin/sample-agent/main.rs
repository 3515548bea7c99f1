//! The program of the sample add-on.
//!
//! Like a real driver it needs the apiserver all the time, and dies when its token or its permission
//! is refused. It outlasts an apiserver that is merely away. With `CSI_DRIVER` set, it is also that
//! driver's node plugin.

mod csi;
mod fuse;
mod grpc;

use std::{env, fs, future::pending, time::Duration};

use anyhow::{Error, Result, anyhow, bail};
use tokio::signal::unix::{SignalKind, signal};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let _registration = env::var("CSI_DRIVER").ok().map(csi::start).transpose()?;
    // A call blocks the only thread, so the program stops between two. A client that hangs up while its
    // token is checked gets a 401 in the audit log, which would pass for a refusal.
    tokio::select! {
        biased;
        _ = terminate.recv() => Ok(()),
        error = planned_crash() => Err(error),
        outcome = call_until_refused() => outcome,
    }
}

async fn planned_crash() -> Error {
    match env::var("CRASH_AFTER_SECONDS")
        .ok()
        .and_then(|seconds| seconds.parse().ok())
    {
        Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
        None => pending().await,
    }
    anyhow!("crashing, as this release does")
}

async fn call_until_refused() -> Result<()> {
    #[allow(
        deprecated,
        reason = "kube uses ring too, and a second provider would double the build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let authority = Certificate::from_pem(&fs::read(format!("{ACCOUNT}/ca.crt"))?)?;
    let agent = ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::new_with_certs(&[authority]))
                .build(),
        )
        .timeout_global(Some(Duration::from_secs(5)))
        .build()
        .new_agent();

    let (host, port) = (
        env::var("KUBERNETES_SERVICE_HOST")?,
        env::var("KUBERNETES_SERVICE_PORT")?,
    );
    let resource = env::var("RESOURCE")?;
    let url = format!("https://{host}:{port}/api/v1/{resource}?limit=1");
    let interval =
        Duration::try_from_secs_f64(fs::read_to_string("/etc/sample/interval")?.trim().parse()?)?;
    println!("listing {resource} every {interval:?}");
    loop {
        let token = fs::read_to_string(format!("{ACCOUNT}/token"))?;
        let reply = agent
            .get(&url)
            .header("Authorization", format!("Bearer {token}"))
            .call();
        match reply.and_then(|reply| reply.into_body().read_to_vec()) {
            Ok(_) => {}
            Err(ureq::Error::StatusCode(code @ (401 | 403))) => {
                bail!("listing {resource} was refused with {code}")
            }
            Err(error) => eprintln!("cannot list {resource}: {error}"),
        }
        tokio::time::sleep(interval).await;
    }
}
