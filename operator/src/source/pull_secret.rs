//! A registry's credentials, from a Secret of type `kubernetes.io/dockerconfigjson`.

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_crds::NamespacedName;
use holdfast_planner::model::object::{Kind, json::Json};
use oci_client::{Reference, secrets::RegistryAuth};
use serde_json::Value;

use super::{SourceError, keys};
use crate::client::Api;

pub async fn read(
    api: &Api,
    name: &NamespacedName,
    image: &Reference,
    place: &str,
) -> Result<RegistryAuth, SourceError> {
    let place = format!("{place}, pull Secret {}/{}", name.namespace, name.name);
    let files = keys::read(api, Kind::Secret, name, &place).await?;
    let config = files.iter().find(|file| file.name == ".dockerconfigjson");
    let config = config.and_then(|file| serde_json::from_slice(&file.bytes).ok());
    let config = config
        .ok_or_else(|| SourceError::invalid(&place, "has no JSON under .dockerconfigjson"))?;
    let registry = image.registry();
    credentials(&config, &format!("{registry}/{}", image.repository()))
        .ok_or_else(|| SourceError::invalid(&place, format!("has no credentials for {registry}")))
}

/// The credentials whose key is the longest prefix of `repository`.
fn credentials(config: &Value, repository: &str) -> Option<RegistryAuth> {
    let entries = config.at("/auths").as_object()?.iter();
    let (_, entry) = entries
        .map(|(key, entry)| (prefix(key), entry))
        .filter(|(prefix, _)| format!("{repository}/").starts_with(prefix))
        .max_by_key(|(prefix, _)| prefix.len())?;
    let pair = match entry.text("/auth") {
        "" => format!("{}:{}", entry.text("/username"), entry.text("/password")),
        auth => String::from_utf8(BASE64_STANDARD.decode(auth).ok()?).ok()?,
    };
    let (user, password) = pair.split_once(':').filter(|_| pair != ":")?;
    Some(RegistryAuth::Basic(user.into(), password.into()))
}

/// Docker writes keys as URLs, such as `https://index.docker.io/v1/`.
fn prefix(key: &str) -> String {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest);
    let key = key.trim_end_matches('/');
    match key.split_once('/').unwrap_or((key, "v2")) {
        ("index.docker.io" | "registry-1.docker.io", "v1" | "v2") => "docker.io/".into(),
        (host, "v1" | "v2") => format!("{host}/"),
        _ => format!("{key}/"),
    }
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
        }});
        let basic = |user: &str, pass: &str| Some(RegistryAuth::Basic(user.into(), pass.into()));
        let of = |repository| credentials(&config, repository);
        assert_eq!(of("docker.io/library/a"), basic("hub", "a:b"));
        assert_eq!(of("example.com/team/a"), basic("team", "p"));
        assert_eq!(of("example.com/teams"), basic("all", "p"));
        assert_eq!(of("example.com.example.org/a"), None);
        assert_eq!(of("example.com:5000/a"), None);
    }
}
