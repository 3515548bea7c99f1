//! Pulls an artifact from a registry, into memory.

use std::net::IpAddr;

use futures::TryStreamExt;
use holdfast_crds::{NamespacedName, Oci};
use holdfast_planner::model::digest::Digest;
use oci_client::{
    Client, Reference,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    errors::{OciDistributionError, OciErrorCode},
    manifest::{IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest},
};

use super::{
    File, SourceError, archive, blocking,
    budget::{Budget, Limit},
    check_digest,
    keys::Holders,
    pull_secret::{self, Login},
    token, web,
};
use crate::client::proxy::Proxies;

const DENIED: &str = "the registry denied access; check the name and pullSecret";
const TITLE: &str = "org.opencontainers.image.title";

pub async fn pull(
    holders: &Holders,
    oci: &Oci,
    pinned: Option<&str>,
    place: &str,
) -> Result<Vec<File>, SourceError> {
    let layers = layers(holders, &oci.image, oci.pull_secret.as_ref(), pinned, place).await?;
    let place = place.to_owned();
    blocking(move || {
        let (mut files, mut budget) = (Vec::new(), Budget::default());
        for (title, layer) in layers {
            let unpacked = archive::unpack(&place, &title, layer, &mut budget);
            files.extend(unpacked.map_err(|e| SourceError::invalid(&place, e))?);
        }
        Ok(files)
    })
    .await
}

/// The title and the content of each layer. `pinned` is the digest of the artifact's manifest.
pub async fn layers(
    holders: &Holders,
    image: &str,
    secret: Option<&NamespacedName>,
    pinned: Option<&str>,
    place: &str,
) -> Result<Vec<(String, Vec<u8>)>, SourceError> {
    let image = Reference::try_from(image.strip_prefix("oci://").unwrap_or(image))
        .map_err(|e| SourceError::invalid(place, e))?;
    let repository = format!("{}/{}", image.registry(), image.repository());
    let login = pull_secret::read(holders, secret, &repository, place).await?;
    let layers = tokio::time::timeout(web::TIMEOUT, download(&image, &login, pinned, place));
    layers.await.map_err(|_| {
        let seconds = web::TIMEOUT.as_secs();
        SourceError::Unavailable(format!("{place}: the pull took more than {seconds} s"))
    })?
}

async fn download(
    image: &Reference,
    login: &Login,
    pinned: Option<&str>,
    place: &str,
) -> Result<Vec<(String, Vec<u8>)>, SourceError> {
    let failed = |error| explain(place, error);
    let registry = image.resolve_registry();
    let client = client(registry, login).map_err(failed)?;
    let scheme = if is_loopback(registry) {
        "http"
    } else {
        "https"
    };
    let auth = token::obtain(&format!("{scheme}://{registry}"), image.repository(), login).await;
    let auth = &auth.map_err(|failure| match failure {
        token::Failure::Denied => SourceError::invalid(place, DENIED),
        failure => SourceError::Unavailable(format!("{place}: {failure}")),
    })?;
    let accepted = [OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];
    let manifest = client.pull_manifest_raw(image, auth, &accepted).await;
    let (manifest, _) = manifest.map_err(failed)?;
    check_digest(place, pinned, || Digest::of_bytes(&manifest).to_string())?;
    let manifest: OciImageManifest = serde_json::from_slice(&manifest)
        .map_err(|_| SourceError::invalid(place, "is not an artifact with layers"))?;

    let (mut layers, mut budget) = (Vec::new(), Budget::default());
    for layer in &manifest.layers {
        let size = usize::try_from(layer.size).unwrap_or(usize::MAX);
        let paid = budget.bytes(size);
        paid.map_err(|limit| SourceError::invalid(place, limit))?;
        let bytes = blob(&client, image, layer, size).await.map_err(failed)?;
        let bytes = bytes.ok_or_else(|| SourceError::invalid(place, Limit::Bytes))?;
        let title = layer.annotations.as_ref().and_then(|all| all.get(TITLE));
        layers.push((title.cloned().unwrap_or_default(), bytes));
    }
    Ok(layers)
}

/// A layer, checked against its digest, or `None` once it is longer than it claimed to be.
async fn blob(
    client: &Client,
    image: &Reference,
    layer: &OciDescriptor,
    size: usize,
) -> Result<Option<Vec<u8>>, OciDistributionError> {
    // By digest alone, so that the layer's `urls` cannot send the operator to another host.
    let mut chunks = client
        .pull_blob_stream(image, layer.digest.as_str())
        .await?;
    let mut bytes = Vec::with_capacity(size);
    while let Some(chunk) = chunks.try_next().await? {
        if bytes.len() + chunk.len() > size {
            return Ok(None);
        }
        bytes.extend(chunk);
    }
    Ok(Some(bytes))
}

/// A client for one pull, so that no Installation can use a token that another has earned.
fn client(registry: &str, login: &Login) -> Result<Client, OciDistributionError> {
    web::install_crypto();
    let authority = login.authority.clone().map(|data| Certificate {
        encoding: CertificateEncoding::Pem,
        data,
    });
    let (proxies, port) = (
        Proxies::from_env(),
        registry
            .rsplit_once(':')
            .and_then(|(_, port)| port.parse().ok()),
    );
    Client::try_from(ClientConfig {
        protocol: match is_loopback(registry) {
            true => ClientProtocol::Http,
            false => ClientProtocol::Https,
        },
        connect_timeout: Some(web::CONNECT_TIMEOUT),
        read_timeout: Some(web::READ_TIMEOUT),
        user_agent: web::USER_AGENT,
        extra_root_certificates: Vec::from_iter(authority),
        no_proxy: Some(proxies.direct(port.unwrap_or(443))),
        http_proxy: proxies.http,
        https_proxy: proxies.https,
        ..ClientConfig::default()
    })
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Tells a definite no from a registry that is down. The body of a reply is never passed on.
fn explain(place: &str, error: OciDistributionError) -> SourceError {
    use OciDistributionError as E;
    let invalid = |problem: &str| SourceError::invalid(place, problem);
    let unavailable = |problem: String| SourceError::Unavailable(format!("{place}: {problem}"));

    match error {
        E::UnauthorizedError { .. } | E::ServerError { code: 403, .. } => invalid(DENIED),
        E::ImageManifestNotFoundError(_) | E::ServerError { code: 404, .. } => invalid("not found"),
        E::RegistryError { envelope, .. } => match envelope.errors.first().map(|e| &e.code) {
            Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => invalid(DENIED),
            Some(OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown) => invalid("not found"),
            Some(code) => unavailable(format!("the registry answered {code:?}")),
            None => unavailable("the registry answered with an error".into()),
        },
        E::ServerError { code, .. } => unavailable(format!("the registry answered {code}")),
        other => {
            let cause = anyhow::Error::new(other).root_cause().to_string();
            unavailable(format!("cannot pull from the registry: {cause}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_registry_on_loopback_is_spoken_to_in_plain_http() {
        for registry in ["localhost", "localhost:5000", "127.0.0.1:5000"] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in [
            "localhost.example.com",
            "127.0.0.1.example.com:80",
            "10.0.0.1",
        ] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }
}
