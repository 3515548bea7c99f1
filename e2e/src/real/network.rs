//! The ways across a node's network namespace, all relayed by the test's process.
//!
//! A socket stays in the namespace that it was made in. So a listener made inside a node can lead
//! to the apiserver on the host's loopback, and a connection made there can serve the apiserver's
//! calls to kubelets and webhooks.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, SocketAddrV4},
    os::fd::AsFd,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream},
    task::JoinSet,
};

use crate::control_plane::SERVICE_IP;

pub(super) fn node_address(node: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 200, 0, node)
}

pub(super) fn pod_subnet(node: u8) -> String {
    format!("10.200.{node}.0/24")
}

pub(super) struct Network {
    node: u8,
    namespace: File,
}

impl Network {
    pub fn open(node: u8, namespace: &Path) -> Self {
        Self {
            node,
            namespace: File::open(namespace).expect("the node is running"),
        }
    }

    fn has(&self, address: Ipv4Addr) -> bool {
        address == node_address(self.node) || address.octets()[..3] == [10, 200, self.node]
    }

    fn socket(&self) -> io::Result<TcpSocket> {
        // A thread of its own, as the move would outlast the call.
        std::thread::scope(|scope| {
            let inside = scope.spawn(|| {
                move_into_link_name_space(
                    self.namespace.as_fd(),
                    Some(LinkNameSpaceType::Network),
                )?;
                TcpSocket::new_v4()
            });
            inside.join().expect("it does not panic")
        })
    }

    pub fn listen(&self, address: SocketAddrV4) -> TcpListener {
        let socket = self.socket().expect("a socket inside the node");
        socket
            .bind(address.into())
            .expect("the node has the address");
        socket.listen(128).expect("a listener inside the node")
    }

    /// Listens on the `kubernetes` Service's address now, and returns the task that serves it.
    pub fn relay_to_apiserver(&self, port: u16) -> impl Future<Output = ()> + use<> {
        let listener = self.listen(format!("{SERVICE_IP}:443").parse().expect("an address"));
        relay(listener, move || async move {
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?)
        })
    }
}

/// Joins each connection that comes in to one that `open` makes.
pub(super) async fn relay<F>(listener: TcpListener, open: impl Fn() -> F)
where
    F: Future<Output = Result<TcpStream>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    while let Ok((mut inside, _)) = listener.accept().await {
        let outside = open();
        connections.spawn(async move {
            let mut outside = outside.await?;
            inside.set_nodelay(true)?;
            outside.set_nodelay(true)?;
            anyhow::Ok(copy_bidirectional(&mut inside, &mut outside).await?)
        });
        while connections.try_join_next().is_some() {}
    }
}

/// Connects to a node or a pod, from inside its node.
pub(super) async fn connect(networks: &[Network], target: SocketAddrV4) -> Result<TcpStream> {
    let network = networks
        .iter()
        .find(|network| network.has(*target.ip()))
        .context("not on any node")?;
    Ok(network.socket()?.connect(target.into()).await?)
}

/// Listens on the apiserver's egress socket now, and returns the task that serves it.
pub(super) fn serve_egress(
    socket: &Path,
    networks: Arc<Vec<Network>>,
) -> impl Future<Output = ()> + use<> {
    let listener = UnixListener::bind(socket).expect("the egress socket");

    async move {
        let mut connections = JoinSet::new();
        while let Ok((apiserver, _)) = listener.accept().await {
            connections.spawn(tunnel(apiserver, networks.clone()));
            while connections.try_join_next().is_some() {}
        }
    }
}

/// Serves one `CONNECT ADDRESS:PORT HTTP/1.1`.
async fn tunnel(apiserver: UnixStream, networks: Arc<Vec<Network>>) -> Result<()> {
    let mut apiserver = BufReader::new(apiserver);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && apiserver.read_line(&mut head).await? > 0 {}
    let target: SocketAddrV4 = head.split(' ').nth(1).context("no target")?.parse()?;
    let mut inside = connect(&networks, target).await?;
    apiserver.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut apiserver, &mut inside).await?;
    Ok(())
}
