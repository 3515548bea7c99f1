//! Which proxy the environment gives for a server, by the rules of kubectl.

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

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
        let url = |it: String| {
            if it.contains("://") {
                it
            } else {
                format!("http://{it}")
            }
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
