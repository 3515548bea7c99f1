//! A Git repository for a delivery tool, which starts as a copy of our manifests.

use std::{fs, path::PathBuf};

use crate::{Cluster, repository};

pub struct Git<'a> {
    cluster: &'a Cluster,
    pub dir: PathBuf,
}

impl<'a> Git<'a> {
    pub(crate) async fn init(cluster: &'a Cluster) -> Self {
        let dir = cluster.dir().join("git");
        fs::create_dir(&dir).expect("one repository for a cluster");
        let copy = ["manifests", "crds"].map(|folder| repository().join(folder));
        cluster
            .command("cp")
            .args(["-R"])
            .args(copy)
            .args([&dir])
            .success()
            .await;
        let this = Self { cluster, dir };
        this.git(&["init", "--initial-branch=main"]).await;
        this
    }

    pub async fn git(&self, args: &[&str]) -> String {
        let git = self.cluster.command("git").args(["-C"]);
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        git.args([&self.dir])
            .args(identity)
            .args(args)
            .success()
            .await
    }

    pub async fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"]).await.trim().into()
    }

    /// Also commits whatever else has been written to the folder.
    pub async fn commit_file(&self, file: &str, content: &str) {
        self.cluster.write_file(&format!("git/{file}"), content);
        self.git(&["add", "--all"]).await;
        self.git(&["commit", "--allow-empty", "--message=Edit"])
            .await;
    }
}
