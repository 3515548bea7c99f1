//! Container images made with no container engine, in the format of `docker save`.
//!
//! Docker, Podman, containerd, skopeo and crane all read it. The same input gives the same bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

/// An image of every real node, whose entrypoint is a shell.
pub const BUSYBOX: &str = "holdfast.invalid/busybox:1";

/// Where Debian, Red Hat and SUSE keep their CA roots. The image has them at the first.
const CA_ROOTS: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

enum Entry {
    File { content: Vec<u8>, mode: u32 },
    Link { target: PathBuf },
}

/// The files of one layer, by absolute path.
#[derive(Default)]
#[must_use]
pub struct Layer(BTreeMap<PathBuf, Entry>);

impl Layer {
    pub fn file(
        mut self,
        path: impl Into<PathBuf>,
        content: impl Into<Vec<u8>>,
        mode: u32,
    ) -> Self {
        self.0.insert(
            path.into(),
            Entry::File {
                content: content.into(),
                mode,
            },
        );
        self
    }

    pub fn link(mut self, path: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        self.0.insert(
            path.into(),
            Entry::Link {
                target: target.into(),
            },
        );
        self
    }

    /// Adds a program of this machine, with its loader and shared libraries if it has any.
    pub fn program(mut self, path: &str, source: &Path) -> Result<Self> {
        let read =
            |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let ldd = Command::new("ldd")
            .arg(source)
            .env_remove("LD_LIBRARY_PATH")
            .output()
            .context("cannot run ldd")?;
        let libraries = String::from_utf8(ldd.stdout)?;
        ensure!(
            !libraries.contains("not found"),
            "{} lacks a library:\n{libraries}",
            source.display()
        );
        for library in libraries
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
        {
            self = self.file(library, read(Path::new(library))?, 0o755);
        }
        Ok(self.file(path, read(source)?, 0o755))
    }

    fn archive(&self) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        let folders: BTreeSet<_> = self
            .0
            .keys()
            .flat_map(|path| path.ancestors().skip(1))
            .collect();
        for folder in folders
            .into_iter()
            .filter(|folder| folder.parent().is_some())
        {
            tar.append_data(
                &mut header(EntryType::Directory, 0o755, 0),
                folder.strip_prefix("/")?,
                &[][..],
            )?;
        }
        for (path, entry) in &self.0 {
            let path = path.strip_prefix("/")?;
            match entry {
                Entry::File { content, mode } => append(&mut tar, path, content, *mode)?,
                Entry::Link { target } => {
                    tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?
                }
            }
        }
        Ok(tar.into_inner()?)
    }
}

#[must_use]
pub struct Image {
    config: Value,
    layers: Vec<Layer>,
}

impl Image {
    /// An image that runs `entrypoint` as root.
    pub fn new(base: Layer, entrypoint: &[&str]) -> Self {
        Self {
            config: json!({"Entrypoint": entrypoint, "Env": ["PATH=/usr/local/bin:/bin"]}),
            layers: vec![base],
        }
    }

    /// The operator's image, laid out as the Dockerfile does it.
    pub fn operator(binary: &Path) -> Result<Self> {
        let roots = CA_ROOTS.iter().find_map(|path| fs::read(path).ok());
        let roots = roots.context("this machine has no CA roots; install ca-certificates")?;
        let path = "/usr/local/bin/holdfast";
        let mut image = Self::new(
            Layer::default()
                .program(path, binary)?
                .program("/usr/local/bin/helm", &crate::programs::fetch("helm")?)?
                .file(CA_ROOTS[0], roots, 0o644),
            &[path],
        );
        image.config["User"] = json!("65532:65532");
        image.config["Cmd"] = json!(["run"]);
        Ok(image)
    }

    /// This machine's busybox with a link for each of its commands.
    pub fn busybox(entrypoint: &[&str]) -> Result<Self> {
        let busybox = crate::programs::on_path("busybox").context("busybox is not installed")?;
        let commands = String::from_utf8(Command::new(&busybox).arg("--list").output()?.stdout)?;
        let links = commands.lines().fold(Layer::default(), |layer, name| {
            layer.link(format!("/bin/{name}"), "busybox")
        });
        Ok(Self::new(
            links.program("/bin/busybox", &busybox)?,
            entrypoint,
        ))
    }

    pub fn layer(mut self, layer: Layer) -> Self {
        self.layers.push(layer);
        self
    }

    /// Writes the archive, with the image under each of `names`.
    pub fn write(&self, names: &[String], to: &Path) -> Result<()> {
        let file = File::create(to).with_context(|| format!("cannot create {}", to.display()))?;
        let mut tar = tar::Builder::new(file);
        let mut add_blob = |content: &[u8], extension: &str| -> Result<(String, String)> {
            let digest = hex::encode(Sha256::digest(content));
            let name = format!("{digest}.{extension}");
            append(&mut tar, Path::new(&name), content, 0o644)?;
            Ok((name, format!("sha256:{digest}")))
        };
        let layers = self
            .layers
            .iter()
            .map(|layer| add_blob(&layer.archive()?, "tar"));
        let (layers, digests): (Vec<_>, Vec<_>) = layers.collect::<Result<_>>()?;
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": digests},
        });
        let (config, _) = add_blob(config.to_string().as_bytes(), "json")?;
        let manifest = json!([{"Config": config, "RepoTags": names, "Layers": layers}]);
        append(
            &mut tar,
            Path::new("manifest.json"),
            manifest.to_string().as_bytes(),
            0o644,
        )?;
        Ok(tar.finish()?)
    }
}

fn append(
    tar: &mut tar::Builder<impl Write>,
    path: &Path,
    content: &[u8],
    mode: u32,
) -> Result<()> {
    Ok(tar.append_data(
        &mut header(EntryType::Regular, mode, content.len()),
        path,
        content,
    )?)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}
