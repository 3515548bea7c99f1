//! What kube-proxy does, for the add-ons whose pods call each other: a Service's address leads to a ready endpoint.

use std::{collections::HashSet, net::SocketAddrV4, sync::Arc};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::{
    Api, Client, ResourceExt,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::{net::TcpStream, task::JoinSet};

use super::network::{self, Network};
use crate::json::{items, text};

/// One port of a Service.
#[derive(Clone)]
struct Backend {
    slices: Api<EndpointSlice>,
    service: String,
    port: String,
    networks: Arc<Vec<Network>>,
}

pub(super) async fn serve(client: Client, networks: Arc<Vec<Network>>) {
    let services = watcher(
        Api::<Service>::all(client.clone()),
        watcher::Config::default(),
    );
    let mut services = services.default_backoff().applied_objects().boxed();
    let (mut served, mut relays) = (HashSet::new(), JoinSet::new());
    while let Some(event) = services.next().await {
        let Ok(service) = event else { continue };
        let spec = json!(service.spec);
        for port in items(&spec["ports"])
            .iter()
            .filter(|_| spec["selector"].is_object())
        {
            let address = format!("{}:{}", text(&spec["clusterIP"]), port["port"]).parse();
            let Some(address) = address.ok().filter(|it: &SocketAddrV4| served.insert(*it)) else {
                continue;
            };
            let backend = Backend {
                slices: Api::namespaced(client.clone(), &service.namespace().unwrap_or_default()),
                service: service.name_any(),
                port: text(&port["name"]).into(),
                networks: networks.clone(),
            };
            for node in networks.iter() {
                let backend = backend.clone();
                relays.spawn(network::relay(node.listen(address), move || {
                    backend.clone().connect()
                }));
            }
        }
    }
}

impl Backend {
    async fn connect(self) -> Result<TcpStream> {
        let own =
            ListParams::default().labels(&format!("kubernetes.io/service-name={}", self.service));
        let slices = json!(self.slices.list(&own).await?.items);
        let ready = items(&slices).iter().find_map(|slice| {
            let endpoint = items(&slice["endpoints"])
                .iter()
                .find(|it| it["conditions"]["ready"] == true)?;
            let port = items(&slice["ports"])
                .iter()
                .find(|it| text(&it["name"]) == self.port)?;
            format!("{}:{}", text(&endpoint["addresses"][0]), port["port"])
                .parse()
                .ok()
        });
        network::connect(&self.networks, ready.context("no endpoint is ready")?).await
    }
}
