//! A control plane's etcd, which can be compacted, and restored from a snapshot.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use serde_json::Value;

use crate::{Invocation, Port, Process, eventually, process::Sandbox, programs};

pub(crate) struct Etcd {
    process: Mutex<Option<Process>>,
    pub port: Port,
    peer_port: Port,
    sandbox: Arc<Sandbox>,
}

impl Etcd {
    pub async fn start(sandbox: Arc<Sandbox>) -> Self {
        let this = Self {
            process: Mutex::default(),
            port: Port::reserve(),
            peer_port: Port::reserve(),
            sandbox,
        };
        this.run().await;
        this
    }

    /// The flags that say where its data is, and which member it is.
    fn member(&self) -> [String; 3] {
        [
            format!(
                "--data-dir={}",
                self.sandbox.memory_dir.join("etcd").display()
            ),
            format!("--initial-advertise-peer-urls=http://{}", self.peer_port),
            format!("--initial-cluster=default=http://{}", self.peer_port),
        ]
    }

    async fn run(&self) {
        let mut command = programs::go_command(&self.sandbox, "etcd").await;
        command.args(self.member()).args([
            &format!("--listen-client-urls=http://{}", self.port),
            &format!("--advertise-client-urls=http://{}", self.port),
            &format!("--listen-peer-urls=http://{}", self.peer_port),
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ]);
        *self.process.lock().unwrap() = Some(self.sandbox.spawn("etcd", &mut command));
        // An apiserver that finds no etcd backs off for a second.
        eventually("etcd to listen", async || {
            self.assert_running();
            let connection = tokio::net::TcpStream::connect(self.port.to_string()).await;
            connection.map_err(|error| error.to_string())
        })
        .await;
    }

    pub fn assert_running(&self) {
        let process = self.process.lock().unwrap_or_else(|it| it.into_inner());
        process.iter().for_each(Process::assert_running);
    }

    async fn etcdctl(&self, args: &[&str]) -> Invocation {
        let mut command = programs::go_command(&self.sandbox, "etcdctl").await;
        command.arg(format!("--endpoints=http://{}", self.port));
        Invocation::new(command).args(args)
    }

    pub async fn compact(&self) {
        let reply = self
            .etcdctl(&["get", "/", "--write-out=json"])
            .await
            .success()
            .await;
        let reply: Value = serde_json::from_str(&reply).expect("etcdctl prints JSON");
        let revision = reply["header"]["revision"].to_string();
        self.etcdctl(&["compaction", "--physical", &revision])
            .await
            .success()
            .await;
    }

    pub async fn save_snapshot(&self) {
        self.etcdctl(&["snapshot", "save", "snapshot.db"])
            .await
            .success()
            .await;
    }

    pub async fn restore_snapshot(&self) {
        self.process.lock().unwrap().take();
        fs::remove_dir_all(self.sandbox.memory_dir.join("etcd")).expect("etcd's data");
        let restore = self.etcdctl(&["snapshot", "restore", "snapshot.db"]).await;
        restore.args(self.member()).success().await;
        self.run().await;
    }
}
