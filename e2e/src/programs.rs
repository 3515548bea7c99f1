//! The programs that a cluster is made of: pinned conda-forge packages, fetched on first use.
//!
//! To add one, add its package to [`PACKAGES`]. A program in `KUBEBUILDER_ASSETS` wins over the cache.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::process::Sandbox;

/// What every cluster needs.
pub const CONTROL_PLANE: [&str; 5] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
];

struct Package {
    archive: &'static str,
    sha256: &'static str,
    programs: &'static [&'static str],
}

const PACKAGES: &[Package] = &[
    Package {
        archive: "oras-1.2.3-ha770c72_0.conda",
        sha256: "29a6081af527826232fa3c2cb7379279060c1ffd4088caba855cbc4961325ce1",
        programs: &["oras"],
    },
    Package {
        archive: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd", "etcdctl"],
    },
    Package {
        archive: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &[
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
        ],
    },
    Package {
        archive: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Package {
        archive: "kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        programs: &["kubelet"],
    },
    Package {
        archive: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
    Package {
        archive: "kustomize-5.8.1-ha8f183a_0.conda",
        sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
        programs: &["kustomize"],
    },
    Package {
        archive: "argocd-cli-3.4.3-ha770c72_0.conda",
        sha256: "168a21319ac98dd1275f133484d08936e771acf57e2de4f2eea80fae611d4fe4",
        programs: &["argocd"],
    },
    Package {
        archive: "actionlint-1.7.12-h8bc977c_0.conda",
        sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
        programs: &["actionlint"],
    },
];

/// The path of a program, which is downloaded first if need be.
pub fn fetch(program: &str) -> Result<PathBuf> {
    if let Some(assets) = env::var_os("KUBEBUILDER_ASSETS") {
        let path = std::path::absolute(Path::new(&assets).join(program))?;
        if path.is_file() {
            return Ok(path);
        }
    }
    let package = PACKAGES
        .iter()
        .find(|package| package.programs.contains(&program))
        .with_context(|| format!("no pinned package has {program}"))?;
    let dir = package.install().with_context(|| {
        format!("cannot fetch {}; to use your own {program}, put it in the folder that KUBEBUILDER_ASSETS names", package.archive)
    })?;
    Ok(dir.join(program))
}

/// [`fetch`] for tests: it does not block the runtime, and a failure is a panic.
pub async fn path(program: &str) -> PathBuf {
    let program = program.to_owned();
    let fetched = tokio::task::spawn_blocking(move || fetch(&program)).await;
    fetched
        .expect("the fetch ran")
        .unwrap_or_else(|error| panic!("{error:#}"))
}

/// A folder of a vendor's programs under `HOLDFAST_PROGRAMS`, or `None` if the test is skipped.
pub fn supplied(vendor: &str) -> Option<PathBuf> {
    match env::var_os("HOLDFAST_PROGRAMS").map(|root| Path::new(&root).join(vendor)) {
        Some(folder) if folder.is_dir() => Some(folder),
        _ => crate::skip_by_choice(&format!(
            "HOLDFAST_PROGRAMS names no folder that has {vendor}/"
        )),
    }
}

/// A program that the Debian `package` provides, or `None` if the test is skipped for lack of it.
pub fn installed(program: &str, package: &str) -> Option<PathBuf> {
    on_path(program).or_else(|| {
        crate::skip(&format!(
            "{program} is missing; on Debian, install {package}"
        ))
    })
}

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    Ok(base.join("holdfast/programs"))
}

impl Package {
    fn install(&self) -> Result<PathBuf> {
        let cache = cache()?;
        let dir = cache.join(self.archive);
        let complete = || {
            self.programs
                .iter()
                .all(|program| dir.join(program).is_file())
        };
        if complete() {
            return Ok(dir);
        }
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "the pinned packages are for Linux on x86-64"
        );
        fs::create_dir_all(&dir)?;
        let lock = File::create(dir.join(".lock"))?;
        lock.lock()?;
        if complete() {
            return Ok(dir);
        }

        // One name, under the lock: the next fetch clears what an interrupted one left.
        let staging = dir.join(".staging");
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir(&staging)?;
        let archive = staging.join(self.archive);
        self.download(&archive)?;
        self.verify(&archive)?;
        rattler_package_streaming::fs::extract(&archive, &staging)?;
        for program in self.programs {
            fs::rename(staging.join("bin").join(program), dir.join(program))?;
        }
        fs::remove_dir_all(staging)?;
        Ok(dir)
    }

    fn download(&self, to: &Path) -> Result<()> {
        let channel = Channel::from_name(
            "conda-forge",
            &ChannelConfig::default_with_root_dir("/".into()),
        );
        let url = channel.platform_url(Subdir::Linux64).join(self.archive)?;
        // An error means that a provider is installed already.
        #[allow(
            deprecated,
            reason = "kube uses ring too, and a second provider would double the build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let agent = ureq::Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .build(),
            )
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_global(Some(Duration::from_secs(30 * 60)))
            .build()
            .new_agent();
        let body = agent.get(url.as_str()).call()?.into_body();
        let bar = ProgressBar::new(body.content_length().unwrap_or(0))
            .with_style(ProgressStyle::with_template(
                "{msg:44} {bar:24} {bytes}/{total_bytes}",
            )?)
            .with_message(self.archive);
        if bar.is_hidden() {
            eprintln!("fetching {}", self.archive);
        }
        io::copy(
            &mut bar.wrap_read(body.into_reader()),
            &mut File::create(to)?,
        )?;
        bar.finish();
        Ok(())
    }

    fn verify(&self, archive: &Path) -> Result<()> {
        let mut hasher = Sha256::new();
        io::copy(&mut File::open(archive)?, &mut hasher)?;
        let actual = hex::encode(hasher.finalize());
        ensure!(
            actual == self.sha256,
            "its SHA-256 is {actual}, not the pinned {}",
            self.sha256
        );
        Ok(())
    }
}

/// One of the control plane's programs, in the sandbox's folder.
pub(crate) async fn go_command(sandbox: &Sandbox, name: &str) -> Command {
    let mut command = sandbox.command(path(name).await);
    // Memory for CPU: a short-lived cluster need hardly collect garbage.
    command
        .current_dir(&sandbox.dir)
        .env("GOGC", "400")
        .env("GOMEMLIMIT", "1500MiB");
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_with_another_checksum_is_refused() {
        let archive = tempfile::NamedTempFile::new().unwrap();
        let error = PACKAGES[0].verify(archive.path()).unwrap_err();
        assert!(error.to_string().contains("not the pinned"), "{error}");
    }
}
