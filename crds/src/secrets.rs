//! Secrets that are made in the cluster, once.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{DNS_LABEL, DNS_NAME};

const KEY: &str = "^[-._a-zA-Z0-9]{1,253}$";

/// A Secret of random keys, certificates, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("(has(self.random) && size(self.random) > 0) || has(self.tls)")
    .message("a generated Secret needs random or tls"))]
#[non_exhaustive]
pub struct GeneratedSecret {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
    /// The Secret's namespace. By default, `spec.namespace`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
    /// Keys with random values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key"]))]
    pub random: Vec<RandomKey>,
    /// A certificate authority and the certificates that it signs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSet>,
}

impl GeneratedSecret {
    /// Every key that the Secret is to have.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let tls = self.tls.iter().flat_map(|tls| {
            let signed = tls.certificates.iter().flat_map(|c| [&c.cert, &c.key]);
            [&tls.ca.cert].into_iter().chain(&tls.ca.key).chain(signed)
        });
        let random = self.random.iter().map(|random| &random.key);
        random.chain(tls).map(String::as_str)
    }
}

/// One random value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RandomKey {
    /// Its key in the Secret.
    #[schemars(pattern(KEY))]
    pub key: String,
    /// How many random bytes it holds.
    #[serde(default = "default_bytes")]
    #[schemars(range(min = 8, max = 4096))]
    pub bytes: i32,
    /// The form in which a pod reads those bytes: `Base64`, `Hex` or `Raw`.
    #[serde(default)]
    pub encoding: Encoding,
}

fn default_bytes() -> i32 {
    32
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Encoding {
    #[default]
    Base64,
    Hex,
    Raw,
}

/// A certificate authority and the certificates that it signs, all ECDSA P-256 in PEM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TlsSet {
    /// Where the authority goes in the Secret.
    pub ca: Authority,
    /// The certificates to sign.
    #[schemars(length(min = 1, max = 16))]
    pub certificates: Vec<Certificate>,
    /// For how many days all of them are valid.
    #[serde(default = "default_days")]
    #[schemars(range(min = 1, max = 36500))]
    pub valid_days: i32,
}

fn default_days() -> i32 {
    3650
}

/// The keys of a certificate authority in the Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Authority {
    /// The key for its certificate.
    #[schemars(pattern(KEY))]
    pub cert: String,
    /// The key for its private key. If unset, the private key is thrown away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(KEY))]
    pub key: Option<String>,
}

/// One signed certificate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Certificate {
    /// The key in the Secret for the certificate.
    #[schemars(pattern(KEY))]
    pub cert: String,
    /// The key in the Secret for its private key.
    #[schemars(pattern(KEY))]
    pub key: String,
    /// Which end of a connection it is for: `Server` or `Client`.
    #[serde(default)]
    pub usage: Usage,
    /// The DNS names or IP addresses that it is for. The first is also its common name.
    #[schemars(length(min = 1, max = 32), inner(pattern("^[-A-Za-z0-9_.:*]{1,253}$")))]
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Usage {
    #[default]
    Server,
    Client,
}
