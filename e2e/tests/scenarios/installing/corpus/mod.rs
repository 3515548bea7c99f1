//! Real add-ons, unedited, through `holdfast pack | kubectl apply`.
//!
//! Every add-on is installed and upgraded. The whole life, with a rollback, an uninstall and
//! patches, takes a minute or more for a larger one, so outside a soak only the small ones go
//! through it. `HOLDFAST_ADDONS=calico,flannel` picks the add-ons of both scenarios.

mod kubectl;
mod kustomize;
mod release;
mod trial;

use std::env;

use futures::{StreamExt, future::join_all, stream};
use holdfast_e2e::{Addon, Behaviour, Corpus, soaking};
use serde_json::json;

use self::{
    release::Releases,
    trial::{BROKEN_IMAGE, Trial},
};
use crate::support::*;

const LARGE: usize = 10 << 10;
/// Enough to fill the time that one add-on waits for its `minReadySeconds`.
const SIDE_BY_SIDE: usize = 3;

#[tokio::test(flavor = "multi_thread")]
async fn every_real_addon_installs_and_upgrades_as_kubectl_would() {
    let Some(corpus) = Corpus::open() else { return };
    let groups = without_collisions(picked(&corpus, |_| true));
    let runs = groups.iter().map(async |group| {
        let site = Site::start().await;
        let runs = stream::iter(group)
            .map(|it| failure(it.addon.name.clone(), install_and_upgrade(&site, it)));
        runs.buffer_unordered(SIDE_BY_SIDE)
            .collect::<Vec<_>>()
            .await
    });
    assert_none_failed(join_all(runs).await.concat());
}

#[tokio::test(flavor = "multi_thread")]
async fn real_addons_roll_back_upgrade_and_install_as_kubectl_and_kustomize_would() {
    let Some(corpus) = Corpus::open() else { return };
    let addons = picked(&corpus, |it| soaking() || it.new_manifests().len() < LARGE);
    let runs = stream::iter(&addons).map(|it| failure(it.addon.name.clone(), whole_life(it)));
    assert_none_failed(runs.buffer_unordered(2).collect().await);
}

async fn install_and_upgrade(site: &Site, releases: &Releases<'_>) {
    let trial = Trial::beside_others(site, releases).await;
    let Releases { old, new, .. } = releases;
    trial.pack_and_apply(old, json!({})).await;
    trial.wait(&["Ready"]).await;
    trial.assert_healthy(old).await;
    // The CRDs cost the most to compare, so that is done once, after the upgrade.
    trial.assert_as_kubectl_makes(&old.without_crds(site)).await;

    trial.pack_and_apply(new, json!({})).await;
    let outcome = trial.wait(&["Ready", "Stalled"]).await;
    if outcome["type"] == "Stalled" {
        let upgrade = trial.follow_advice(&outcome);
        trial.pack_and_apply(new, json!({"upgrade": upgrade})).await;
        trial.wait(&["Ready"]).await;
    }
    trial.assert_healthy(new).await;
    trial.assert_as_kubectl_makes(new).await;
}

async fn whole_life(releases: &Releases<'_>) {
    let site = Site::start().await;
    (site.simulated()).set_image(BROKEN_IMAGE, Behaviour::Crashes);
    let trial = Trial::alone(&site, releases).await;
    let (old, new, name) = (&releases.old, &releases.new, &releases.addon.name);
    let start = site.mark().await;

    trial.pack_and_apply(old, json!({})).await;
    trial.wait(&["Ready"]).await;

    // A rollback keeps the CRD versions of both releases, so CRDs are not compared after it.
    let upgrade = trial.fail_upgrade().await;
    trial.assert_healthy(old).await;
    trial
        .assert_as_kubectl_makes(&old.without_crds(&site))
        .await;

    trial.pack_and_apply(new, json!({"upgrade": upgrade})).await;
    trial.wait(&["Ready"]).await;
    trial.assert_healthy(new).await;
    let mut crd_deletes = site.audit_since(start).await;
    crd_deletes.retain(|it| it.resource == "customresourcedefinitions" && it.verb == "delete");
    assert!(crd_deletes.is_empty(), "{name}: {crd_deletes:?}");
    trial.assert_as_kubectl_makes(new).await;

    site.installation(name).uninstall("Purge").await;
    trial.pack_and_apply(new, json!({})).await;
    trial.wait(&["Ready"]).await;
    trial.assert_healthy(new).await;
    trial.assert_as_kubectl_makes(new).await;

    let (customization, built) = kustomize::customize(&site, new).await;
    trial.pack_and_apply(new, customization).await;
    trial.wait(&["Ready"]).await;
    trial
        .assert_as_kubectl_makes(&built.without_crds(&site))
        .await;
}

/// The add-ons that `HOLDFAST_ADDONS` names, or else those that pass `by_default`.
fn picked(corpus: &Corpus, by_default: impl Fn(&Addon) -> bool) -> Vec<Releases<'_>> {
    let names = env::var("HOLDFAST_ADDONS").ok();
    let addons = corpus.addons.iter().filter(|addon| match &names {
        Some(names) => names.split(',').any(|name| name == addon.name),
        None => by_default(addon),
    });
    let addons = Vec::from_iter(addons.map(Releases::read));
    assert!(!addons.is_empty(), "no add-on was picked");
    addons
}

/// Groups that can each share a cluster, which costs more to start than most add-ons do to upgrade.
fn without_collisions(addons: Vec<Releases>) -> Vec<Vec<Releases>> {
    let mut groups: Vec<Vec<Releases>> = Vec::new();
    for addon in addons {
        let has_room = |group: &&mut Vec<Releases>| !group.iter().any(|it| it.collides(&addon));
        match groups.iter_mut().find(has_room) {
            Some(group) => group.push(addon),
            None => groups.push(vec![addon]),
        }
    }
    groups
}
