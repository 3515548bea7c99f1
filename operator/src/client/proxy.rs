//! Which proxy the environment gives for a server, by the rules of kubectl.

use http::Uri;
use hyper_util::{
    client::{
        legacy::{
            Client,
            connect::{HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioExecutor,
};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};

/// Go sends nothing for these through a proxy.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

pub struct Proxies {
    pub http: Option<String>,
    pub https: Option<String>,
    no_proxy: String,
}

impl Proxies {
    pub fn from_env() -> Self {
        let variable = |name: &str| {
            let values = [name.into(), name.to_lowercase()].map(|it| std::env::var(it).ok());
            values.into_iter().flatten().find(|it| !it.is_empty())
        };
        // Go has a SOCKS proxy look the name up, which reqwest only does for `socks5h`.
        let url = |it: String| match it.split_once("://") {
            None => format!("http://{it}"),
            Some(("socks5", rest)) => format!("socks5h://{rest}"),
            Some(_) => it,
        };
        Self {
            http: variable("HTTP_PROXY").map(url),
            https: variable("HTTPS_PROXY").map(url),
            no_proxy: variable("NO_PROXY").unwrap_or_default(),
        }
    }

    /// The hosts that are reached directly on this port, as the HTTP crates read them. Those know no
    /// `host:port` and no `*.domain`, and do not take `*` for an address.
    pub fn direct(&self, port: u16) -> String {
        let hosts = self.no_proxy.split(',').map(str::trim).filter_map(|entry| {
            let host = match entry.rsplit_once(':') {
                Some((host, only)) if !host.contains(':') || host.ends_with(']') => {
                    (only.parse() == Ok(port)).then_some(host)?
                }
                _ => entry,
            };
            Some(match host {
                "*" => "*,0.0.0.0/0,::/0",
                host => host.trim_start_matches('*').trim_matches(['[', ']']),
            })
        });
        Vec::from_iter(hosts.chain([LOOPBACK])).join(",")
    }

    pub fn for_server(&self, server: &Uri) -> Option<&str> {
        let (proxy, port) = match server.scheme_str() {
            Some("http") => (self.http.as_ref()?, 80),
            _ => (self.https.as_ref()?, 443),
        };
        let matcher = Matcher::builder()
            .all(proxy)
            .no(self.direct(server.port_u16().unwrap_or(port)));
        matcher.build().intercept(server).map(|_| proxy.as_str())
    }
}

/// A client for the apiserver, through the proxy of `config` if it has one.
pub fn connect(mut config: kube::Config) -> anyhow::Result<kube::Client> {
    let url = config
        .proxy_url
        .as_ref()
        .map(Uri::to_string)
        .unwrap_or_default();
    if let Some(rest) = url.strip_prefix("socks5h://") {
        config.proxy_url = Some(format!("socks5://{rest}").parse()?);
    }
    // kube sends a password as the URL spells it, and does not decode `%40`.
    let proxy = Matcher::builder()
        .all(&url)
        .build()
        .intercept(&config.cluster_url);
    let login = proxy
        .as_ref()
        .and_then(|it| Some((it.uri().clone(), it.basic_auth()?.clone())));
    let Some((proxy, login)) = login.filter(|_| url.contains('%')) else {
        return Ok(config.try_into()?);
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let tunnel =
        Tunnel::new(proxy, config.rustls_https_connector_with_connector(tcp)?).with_auth(login);
    let client = Client::builder(TokioExecutor::new())
        .build(config.rustls_https_connector_with_connector(tunnel)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(client);
    Ok(kube::Client::new(service, config.default_namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (no_proxy, server, is_direct) in [
            ("", "https://api.example.com", false),
            ("", "https://127.0.0.1:6443", true),
            ("", "https://localhost", true),
            ("", "http://api.example.com", true),
            (
                "other.org, example.com",
                "https://api.example.com:6443",
                true,
            ),
            ("ample.com", "https://api.example.com", false),
            ("*.example.com", "https://api.example.com", true),
            ("api.example.com:6443", "https://api.example.com:6443", true),
            ("api.example.com:6443", "https://api.example.com", false),
            ("10.0.0.0/8", "https://10.96.0.1", true),
            ("10.0.0.1:443", "https://10.0.0.1", true),
            ("fd00::1", "https://[fd00::1]:6443", true),
            ("[fd00::1]:6443", "https://[fd00::1]:6443", true),
            ("fd00::/8", "https://[fd00::1]", true),
            ("*", "https://10.96.0.1", true),
        ] {
            let proxies = Proxies {
                http: None,
                https: Some("http://proxy:3128".into()),
                no_proxy: no_proxy.into(),
            };
            let proxy = proxies.for_server(&server.parse().unwrap());
            assert_eq!(
                proxy.is_none(),
                is_direct,
                "{server} with NO_PROXY={no_proxy}"
            );
        }
    }
}
