//! What real sites do otherwise: proxies, IPv6, registries with token services, and restores of etcd.

mod network;
mod registry;
mod restore;
