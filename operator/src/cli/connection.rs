//! Which cluster to talk to, chosen as kubectl chooses it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::client::Api;

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn open(&self) -> Result<Api> {
        Ok(Api::connect(self.config().await?)?)
    }

    pub async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(path), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        config.await.map_err(|error| {
            anyhow!("there is no cluster to talk to ({error}); set KUBECONFIG, --kubeconfig or --context")
        })
    }
}
