//! A site's HTTP proxy. Whatever host it is asked for, it connects to one port on loopback.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::Port;

pub struct Tunnel {
    pub port: Port,
    requests: Arc<Mutex<Vec<String>>>,
    _server: JoinSet<()>,
}

impl Tunnel {
    pub async fn to(target: &Port) -> Self {
        let (port, requests, target) = (Port::reserve(), Arc::default(), target.to_string());
        let listener = TcpListener::bind(port.to_string())
            .await
            .expect("the port is reserved");
        let (mut server, seen) = (JoinSet::new(), Arc::clone(&requests));
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(connect(socket, target.clone(), Arc::clone(&seen)));
            }
        });
        Self {
            port,
            requests,
            _server: server,
        }
    }

    /// The heads of the requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

async fn connect(
    socket: TcpStream,
    target: String,
    seen: Arc<Mutex<Vec<String>>>,
) -> std::io::Result<()> {
    let (mut socket, mut head) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    // A client that is cancelled between connecting and asking has made no request.
    if head.is_empty() {
        return Ok(());
    }
    seen.lock().unwrap().push(head);
    let mut server = TcpStream::connect(target).await?;
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut socket, &mut server).await.map(drop)
}
