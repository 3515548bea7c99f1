//! What all Installations share of one cluster.

use std::sync::Arc;

use crate::{
    cache::{Cache, Claims},
    client::{Api, Discovery},
    report::Metrics,
};

pub struct Cluster {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub cache: Arc<Cache>,
    pub claims: Claims,
    /// Is held from the plan that counts the drained nodes to the write that takes one more.
    pub drains: tokio::sync::Mutex<()>,
    pub metrics: Arc<Metrics>,
    /// The operator's own namespace.
    pub namespace: String,
    /// The operator's own pod, if it runs in one.
    pub pod: Option<String>,
}

impl Cluster {
    pub fn new(api: Api, namespace: &str, pod: Option<String>) -> Arc<Self> {
        let metrics = Arc::new(Metrics::default());
        let discovery = Arc::new(Discovery::new(api.clone()));
        Arc::new(Self {
            cache: Arc::new(Cache::new(api.clone(), discovery.clone(), metrics.clone())),
            claims: Claims::default(),
            drains: Default::default(),
            namespace: namespace.into(),
            pod,
            api,
            discovery,
            metrics,
        })
    }
}
