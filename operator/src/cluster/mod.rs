//! The connection to the apiserver, the watches, the revision store and the `Writer`.

pub mod api;
mod claims;
mod discovery;
mod feeds;
mod fence;
mod generate;
mod memory;
mod observer;
mod read;
mod setbacks;
mod store;
mod watch;
mod writer;

use std::sync::Arc;

use crate::report::Metrics;
use api::Api;
pub use claims::Claims;
pub use discovery::Discovery;
pub use feeds::{Feeds, Subscriber};
pub use memory::Memory;
pub use observer::Observer;
pub use store::Store;
pub use writer::{WriteError, Writer};

/// What all Installations share.
pub struct Cluster {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub feeds: Arc<Feeds>,
    pub store: Store,
    pub claims: Claims,
    pub metrics: Arc<Metrics>,
    /// The operator's own namespace.
    pub namespace: String,
    /// The operator's own pod.
    pub replica: crate::leadership::Replica,
}

impl Cluster {
    pub fn new(api: Api, namespace: &str, pod: Option<String>) -> Arc<Self> {
        let metrics = Arc::new(Metrics::default());
        let discovery = Arc::new(Discovery::new(api.clone()));
        Arc::new(Self {
            feeds: Arc::new(Feeds::new(api.clone(), discovery.clone(), metrics.clone())),
            store: Store::new(api.clone(), namespace),
            claims: Claims::default(),
            namespace: namespace.into(),
            replica: crate::leadership::Replica::new(api.clone(), namespace, pod),
            api,
            discovery,
            metrics,
        })
    }
}
