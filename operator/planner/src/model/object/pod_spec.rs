//! The fields by which a pod spec names other objects.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec<'a> {
    pub priority_class_name: &'a str,
    pub runtime_class_name: &'a str,
    pub image_pull_secrets: Vec<Named<'a>>,
}

#[derive(Deserialize)]
pub struct Named<'a> {
    pub name: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container<'a> {
    #[serde(borrow)]
    pub env: Vec<EnvVar<'a>>,
    pub env_from: Vec<EnvFrom<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvVar<'a> {
    #[serde(borrow)]
    pub value_from: Option<ValueFrom<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom<'a> {
    #[serde(borrow)]
    pub config_map_key_ref: Named<'a>,
    pub secret_key_ref: Named<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvFrom<'a> {
    #[serde(borrow)]
    pub config_map_ref: Named<'a>,
    pub secret_ref: Named<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume<'a> {
    #[serde(borrow)]
    pub persistent_volume_claim: Claim<'a>,
    pub config_map: Named<'a>,
    pub projected: Projected<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim<'a> {
    pub claim_name: &'a str,
}

#[derive(Deserialize)]
pub struct Projected<'a> {
    #[serde(borrow)]
    pub sources: Vec<Projection<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Projection<'a> {
    #[serde(borrow)]
    pub config_map: Named<'a>,
    pub secret: Named<'a>,
}

/// A volume's source of any type. Secret volumes and the storage plugins all name their Secret in one
/// of these ways.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSource<'a> {
    pub secret_name: &'a str,
    pub secret_ref: Named<'a>,
    pub node_publish_secret_ref: Named<'a>,
}
