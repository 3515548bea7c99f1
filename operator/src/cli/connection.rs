//! Which cluster to talk to, chosen as kubectl chooses it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::client::{Api, proxy::Proxies};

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
        Api::connect(self.config().await?)
    }

    pub async fn config(&self) -> Result<Config> {
        let config = async {
            let kubeconfig = match &self.kubeconfig {
                Some(path) => Kubeconfig::read_from(path),
                None => Kubeconfig::read(),
            };
            let config = async { self.chosen_from(kubeconfig?).await }.await;
            match (&self.kubeconfig, &self.context) {
                // In a pod the apiserver is the cluster's own Service, which no proxy could reach.
                (None, None) => config.or_else(|error| Config::incluster().map_err(|_| error)),
                _ => config,
            }
        };
        config.await.map_err(|error| {
            anyhow!("there is no cluster to talk to ({error}); set KUBECONFIG, --kubeconfig or --context")
        })
    }

    async fn chosen_from(&self, kubeconfig: Kubeconfig) -> Result<Config> {
        let name = self
            .context
            .as_ref()
            .or(kubeconfig.current_context.as_ref());
        let context = kubeconfig.contexts.iter().find(|it| Some(&it.name) == name);
        let name = context.and_then(|it| Some(&it.context.as_ref()?.cluster));
        let cluster = kubeconfig.clusters.iter().find(|it| Some(&it.name) == name);
        let stated = cluster.and_then(|it| it.cluster.as_ref()?.proxy_url.clone());

        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        // kube takes `HTTPS_PROXY` for every server.
        if stated.is_none_or(|it| it.is_empty()) {
            let proxies = Proxies::from_env();
            config.proxy_url = proxies
                .for_server(&config.cluster_url)
                .map(str::parse)
                .transpose()?;
        }
        Ok(config)
    }
}
