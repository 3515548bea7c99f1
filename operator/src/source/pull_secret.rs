//! Credentials for a registry or a chart repository, and its private CA, from a Secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_crds::NamespacedName;
use holdfast_planner::model::object::{Kind, json::Json};
use regex::Regex;
use serde_json::Value;

use super::{SourceError, keys::Holders};

#[derive(Default)]
pub struct Login {
    pub credentials: Credentials,
    /// In PEM.
    pub authority: Option<Vec<u8>>,
}

#[derive(Default, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub enum Credentials {
    #[default]
    None,
    Password(String, String),
    /// An OAuth refresh token, for the registry's token service.
    Identity(String),
    /// A token for the registry itself.
    Bearer(String),
}

/// `repository` is a host and a path.
pub async fn read(
    holders: &Holders,
    name: Option<&NamespacedName>,
    repository: &str,
    place: &str,
) -> Result<Login, SourceError> {
    let Some(name) = name else {
        return Ok(Login::default());
    };
    let place = format!("{place}, pull Secret {}/{}", name.namespace, name.name);
    let files = holders.read(Kind::Secret, name, &place).await?;
    let key = |name: &str| {
        files
            .iter()
            .find(|it| it.name == name)
            .map(|it| it.bytes.clone())
    };
    // A value that was read from a file ends in a newline.
    let text = |name| {
        key(name).map(|it| {
            String::from_utf8_lossy(&it)
                .trim_end_matches(['\r', '\n'])
                .to_string()
        })
    };
    let (authority, host) = (key("ca.crt"), split(repository).0);
    let credentials = match (
        key(".dockerconfigjson"),
        text("username").zip(text("password")),
    ) {
        (Some(config), _) => {
            let config = serde_json::from_slice(&config);
            let config = config
                .map_err(|_| SourceError::invalid(&place, "has no JSON under .dockerconfigjson"))?;
            credentials(&config, repository).ok_or_else(|| {
                SourceError::invalid(&place, format!("has no credentials for {host}"))
            })?
        }
        (_, Some((user, password))) => Credentials::Password(user, password),
        _ if authority.is_some() => Credentials::None,
        _ => {
            return Err(SourceError::invalid(
                place,
                "has no .dockerconfigjson, no username and password, and no ca.crt",
            ));
        }
    };
    Ok(Login {
        credentials,
        authority,
    })
}

/// The credentials whose key is the closest match for `repository`, as the kubelet would pick them.
fn credentials(config: &Value, repository: &str) -> Option<Credentials> {
    let (host, path) = split(repository);
    let entries = config.at("/auths").as_object()?.iter();
    let (_, entry) = entries
        .map(|(key, entry)| (split(key), entry))
        .filter(|((pattern, prefix), _)| matches_host(pattern, host) && path.starts_with(prefix))
        .max_by_key(|((pattern, prefix), _)| {
            (!pattern.contains('*'), prefix.len(), pattern.len())
        })?;
    let token = |at| Some(entry.text(at).to_string()).filter(|it| !it.is_empty());
    if let Some(token) = token("/identitytoken")
        .map(Credentials::Identity)
        .or(token("/registrytoken").map(Credentials::Bearer))
    {
        return Some(token);
    }
    let pair = match entry.text("/auth") {
        "" => format!("{}:{}", entry.text("/username"), entry.text("/password")),
        auth => String::from_utf8(BASE64_STANDARD.decode(auth).ok()?).ok()?,
    };
    let (user, password) = pair.split_once(':').filter(|_| pair != ":")?;
    Some(Credentials::Password(user.into(), password.into()))
}

/// The host and the path of a repository or a key. Docker writes keys as URLs, such as
/// `https://index.docker.io/v1/`, and Docker Hub has three names.
fn split(name: &str) -> (&str, Vec<&str>) {
    let is_url = name.contains("://");
    let mut steps = name
        .rsplit("://")
        .next()
        .unwrap_or(name)
        .split_terminator('/');
    let host = match steps.next().unwrap_or_default() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io",
        host => host,
    };
    let mut path = Vec::from_iter(steps);
    if matches!(path.first(), Some(&("v1" | "v2"))) && (is_url || path.len() == 1) {
        path.remove(0);
    }
    (host, path)
}

/// A `*` stands for any part of one label of the name, and never for the port.
fn matches_host(pattern: &str, host: &str) -> bool {
    let pattern = regex::escape(pattern).replace(r"\*", "[^.:]*");
    Regex::new(&format!("^(?i){pattern}$")).is_ok_and(|it| it.is_match(host))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_go_only_to_the_registry_that_they_are_for() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:a:b")},
            "example.com": {"username": "all", "password": "p"},
            "example.com/team": {"username": "team", "password": "p"},
            "*.example.com": {"username": "any", "password": "p"},
            "eu.example.com": {"auth": BASE64_STANDARD.encode("00000000:"), "identitytoken": "refresh"},
        }});
        let password =
            |user: &str, pass: &str| Some(Credentials::Password(user.into(), pass.into()));
        for (repository, expected) in [
            ("docker.io/library/a", password("hub", "a:b")),
            ("registry-1.docker.io/team/a", password("hub", "a:b")),
            ("example.com/team/a", password("team", "p")),
            ("example.com/teams", password("all", "p")),
            ("us.example.com/a", password("any", "p")),
            (
                "eu.example.com/a",
                Some(Credentials::Identity("refresh".into())),
            ),
            ("a.us.example.com/a", None),
            ("example.com.example.org/a", None),
            ("example.com:5000/a", None),
        ] {
            assert_eq!(credentials(&config, repository), expected, "{repository}");
        }
    }
}
