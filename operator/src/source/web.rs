//! Downloads from web servers: the `url` source, and a chart repository's index and archives.

use std::time::Duration;

use reqwest::{Certificate, Client, Proxy, Response, StatusCode, Url};

use super::{
    SourceError,
    pull_secret::{Credentials, Login},
};
use crate::client::proxy::Proxies;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);
pub const TIMEOUT: Duration = Duration::from_secs(60);
pub const USER_AGENT: &str = concat!("holdfast/", env!("CARGO_PKG_VERSION"));

/// `authority` is a private CA, in PEM.
pub fn client(authority: Option<&[u8]>) -> reqwest::Result<Client> {
    install_crypto();
    let proxies = Proxies::from_env();
    let proxy = Proxy::custom(move |url| {
        proxies
            .for_server(&url.as_str().parse().ok()?)
            .map(String::from)
    });
    Client::builder()
        .proxy(proxy)
        .user_agent(USER_AGENT)
        .tls_certs_merge(Certificate::from_pem_bundle(authority.unwrap_or_default())?)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .timeout(TIMEOUT)
        .build()
}

pub fn install_crypto() {
    // This fails only if a provider is already installed.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is what kube uses"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Leaves the URL out, whose query may be a signature.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url())
        .root_cause()
        .to_string()
}

/// Whether another try may get another answer.
pub fn is_trouble(status: StatusCode) -> bool {
    status.is_server_error()
        || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}

/// `None` once it is longer than `most`.
pub async fn body(mut response: Response, most: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > most {
            return Ok(None);
        }
        body.extend(chunk);
    }
    Ok(Some(body))
}

pub fn parse(address: &str, place: &str) -> Result<Url, SourceError> {
    Url::parse(address).map_err(|error| SourceError::invalid(place, error))
}

pub async fn get(
    url: Url,
    login: &Login,
    most: usize,
    place: &str,
) -> Result<Vec<u8>, SourceError> {
    let unavailable = |error| SourceError::Unavailable(format!("{place}: {}", cause(error)));
    let client =
        client(login.authority.as_deref()).map_err(|it| SourceError::invalid(place, cause(it)))?;
    let request = match &login.credentials {
        Credentials::Password(user, password) => client.get(url).basic_auth(user, Some(password)),
        Credentials::Bearer(token) => client.get(url).bearer_auth(token),
        _ => client.get(url),
    };
    let response = request.send().await.map_err(unavailable)?;
    match response.status() {
        status if is_trouble(status) => Err(SourceError::Unavailable(format!(
            "{place}: the server answered {status}"
        ))),
        status if !status.is_success() => Err(SourceError::invalid(
            place,
            format!("the server answered {status}"),
        )),
        _ => (body(response, most).await.map_err(unavailable)?).ok_or_else(|| {
            SourceError::invalid(place, format!("is past the limit of {} MiB", most >> 20))
        }),
    }
}
