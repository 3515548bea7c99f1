//! Logs in to a registry. `oci-client` would take a token service that is down for one that says no, and
//! cannot redeem an identity token.

use oci_client::secrets::RegistryAuth;
use reqwest::{StatusCode, Url, header::WWW_AUTHENTICATE};
use serde::Deserialize;

use super::{
    pull_secret::{Credentials, Login},
    web::{self, cause, is_trouble},
};

const LONGEST_REPLY: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("access is denied")]
    Denied,
    #[error("cannot pull from the registry: {0}")]
    Registry(String),
    #[error("the registry's token service is unavailable: {0}")]
    Service(String),
}

#[derive(Deserialize)]
struct Reply {
    token: Option<String>,
    access_token: Option<String>,
}

/// Where a registry sends its clients for a token.
struct Challenge {
    realm: String,
    service: String,
}

impl Challenge {
    fn of(response: &reqwest::Response) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let mut challenges = headers
            .filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok())
            .flatten();
        let bearer = challenges.find(|it| it.scheme.eq_ignore_ascii_case("Bearer"))?;
        let [realm, service] = ["realm", "service"].map(|name| {
            let found = bearer
                .params
                .iter()
                .find(|(it, _)| it.eq_ignore_ascii_case(name));
            found
                .map(|(_, value)| value.to_unescaped())
                .unwrap_or_default()
        });
        Some(Self { realm, service })
    }
}

/// What the registry at this URL takes for a pull from `repository`.
pub async fn obtain(
    registry: &str,
    repository: &str,
    login: &Login,
) -> Result<RegistryAuth, Failure> {
    let credentials = &login.credentials;
    let plain = match credentials {
        Credentials::Bearer(token) => return Ok(RegistryAuth::Bearer(token.clone())),
        Credentials::Password(user, password) => {
            RegistryAuth::Basic(user.clone(), password.clone())
        }
        _ => RegistryAuth::Anonymous,
    };
    let unreachable = |error| Failure::Registry(cause(error));
    let client = web::client(login.authority.as_deref()).map_err(unreachable)?;
    let greeting = client
        .get(format!("{registry}/v2/"))
        .send()
        .await
        .map_err(unreachable)?;
    if is_trouble(greeting.status()) {
        return Err(Failure::Registry(format!(
            "it answered {}",
            greeting.status()
        )));
    }
    let Some(Challenge { realm, service }) = Challenge::of(&greeting) else {
        return Ok(plain);
    };
    let realm = Url::parse(&realm).ok();
    // Credentials leave in clear text only where the registry's own requests do.
    let realm = realm.filter(|it| it.scheme() == "https" || registry.starts_with("http:"));
    let realm = realm.ok_or(Failure::Service("it has no HTTPS address".into()))?;

    let scope = format!("repository:{repository}:pull");
    let mut asked = vec![("service", service.as_str()), ("scope", &scope)];
    asked.retain(|(_, value)| !value.is_empty());
    let request = match credentials {
        Credentials::Identity(token) => {
            asked.extend([
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "holdfast"),
            ]);
            client.post(realm).form(&asked)
        }
        Credentials::Password(user, password) => client
            .get(realm)
            .query(&asked)
            .basic_auth(user, Some(password)),
        _ => client.get(realm).query(&asked),
    };
    redeem(request).await.map(RegistryAuth::Bearer)
}

async fn redeem(request: reqwest::RequestBuilder) -> Result<String, Failure> {
    let unavailable = |error| Failure::Service(cause(error));
    let response = request.send().await.map_err(unavailable)?;
    match response.status() {
        // OAuth answers a refresh token that is no good with 400.
        StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            return Err(Failure::Denied);
        }
        status if !status.is_success() => {
            return Err(Failure::Service(format!("it answered {status}")));
        }
        _ => {}
    }
    let body = web::body(response, LONGEST_REPLY)
        .await
        .map_err(unavailable)?;
    let reply = body.and_then(|it| serde_json::from_slice::<Reply>(&it).ok());
    let token = reply.and_then(|it| {
        it.token
            .into_iter()
            .chain(it.access_token)
            .find(|it| !it.is_empty())
    });
    token
        .filter(|it| it.bytes().all(|it| it.is_ascii_graphic()))
        .ok_or(Failure::Service("it gave no token".into()))
}
