//! A CSI node plugin that registers itself with the kubelet. A volume is a folder on the node. It is
//! bind-mounted, or served through FUSE if it has the attribute `fuse: "true"`.
//!
//! The messages have just the fields that are used, under the numbers that the CSI specification and the
//! kubelet's registration API give them.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use anyhow::{Result, bail};
use prost::Message;
use rustix::{
    io::Errno,
    mount::{UnmountFlags, mount_bind, unmount},
};

use crate::{fuse, grpc};

const VOLUMES: &str = "/var/lib/kubelet/plugins/sample";

#[derive(Message)]
struct PluginInfo {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, repeated, tag = "4")]
    supported_versions: Vec<String>,
}

#[derive(Message)]
struct NodeInfo {
    #[prost(string, tag = "1")]
    node_id: String,
}

#[derive(Message)]
struct Publish {
    #[prost(string, tag = "1")]
    volume_id: String,
    #[prost(string, tag = "4")]
    target_path: String,
    #[prost(map = "string, string", tag = "8")]
    volume_context: HashMap<String, String>,
}

#[derive(Message)]
struct Unpublish {
    #[prost(string, tag = "2")]
    target_path: String,
}

/// The plugin's socket. The kubelet forgets the driver when this is dropped.
pub struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// One socket serves both the registration and the volumes.
pub fn start(driver: String) -> Result<Registration> {
    let (folder, node) = (env::var("REGISTRATION_DIR")?, env::var("NODE_NAME")?);
    // The kubelet sends the escaped path as its `:authority`, where hyper takes a `%` only before an `@`.
    let socket = Path::new(&folder).join(format!("{driver}@node.sock"));
    fs::create_dir_all(folder)?;
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket)?;
    println!("waiting for the kubelet at {}", socket.display());
    let handler =
        Arc::new(move |method: &str, request: &[u8]| handle(&driver, &node, method, request));
    thread::spawn(|| grpc::serve(listener, handler));
    Ok(Registration(socket))
}

fn handle(driver: &str, node: &str, method: &str, request: &[u8]) -> Result<Vec<u8>> {
    match method {
        "GetInfo" => {
            let info = PluginInfo {
                r#type: "CSIPlugin".into(),
                name: driver.into(),
                supported_versions: vec!["1.0.0".into()],
            };
            return Ok(info.encode_to_vec());
        }
        "NodeGetInfo" => {
            return Ok(NodeInfo {
                node_id: node.into(),
            }
            .encode_to_vec());
        }
        "NotifyRegistrationStatus" => println!("the kubelet has answered"),
        "NodeGetCapabilities" => {}
        "NodePublishVolume" => publish(&Publish::decode(request)?)?,
        "NodeUnpublishVolume" => unpublish(&Unpublish::decode(request)?.target_path)?,
        _ => bail!("it is not implemented"),
    }
    Ok(Vec::new())
}

fn publish(request: &Publish) -> Result<()> {
    let (folder, target) = (
        Path::new(VOLUMES).join(&request.volume_id),
        &request.target_path,
    );
    unpublish(target)?;
    fs::create_dir_all(&folder)?;
    fs::create_dir_all(target)?;
    match request
        .volume_context
        .get("fuse")
        .is_some_and(|it| it == "true")
    {
        true => fuse::mount(&folder, target),
        false => Ok(mount_bind(folder, target)?),
    }
}

fn unpublish(target: &str) -> Result<()> {
    match unmount(target, UnmountFlags::DETACH) {
        Ok(()) | Err(Errno::INVAL) => Ok(fs::remove_dir(target)?),
        Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
