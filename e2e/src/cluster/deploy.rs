//! The operator as users run it: a pod from `manifests/`, in its own image, on real nodes.

use serde_json::{Value, json};

use super::{Cluster, OPERATOR_NAMESPACE};
use crate::{
    documents, holdfast_binary,
    image::{Image, Layer},
    repository,
};

impl Cluster {
    /// Gives every node an image of the binary under test, and returns the image's name.
    /// Each of `bundles` is a name and the manifests to put under `/bundles/NAME`.
    pub async fn load_operator_image(&self, tag: &str, bundles: &[(&str, &str)]) -> String {
        let image = tokio::task::spawn_blocking(|| Image::operator(&holdfast_binary())).await;
        let mut image = image
            .expect("the builder ran")
            .expect("the operator's image");
        for (name, manifests) in bundles {
            image = image.layer(Layer::default().file(
                format!("/bundles/{name}/manifests.yaml"),
                *manifests,
                0o644,
            ));
        }
        let name = format!("holdfast.invalid/holdfast:{tag}");
        self.real().load(image, &[&name]).await;
        name
    }

    /// Applies `manifests/` with this image, and waits until the operator has rolled out.
    pub async fn deploy_operator(&self, image: &str) {
        self.deploy_operator_with(image, |_| {}).await;
    }

    /// [`Cluster::deploy_operator`], after an edit of the operator's Deployment.
    pub async fn deploy_operator_with(&self, image: &str, edit: impl FnOnce(&mut Value)) {
        let folder = repository().join("manifests");
        let mut objects = documents(
            &self
                .kubectl(&["kustomize", &folder.to_string_lossy()])
                .await,
        );
        let deployment = objects
            .iter_mut()
            .find(|object| object["kind"] == "Deployment");
        let deployment = deployment.expect("manifests/ has a Deployment");
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
        edit(deployment);
        for object in &objects {
            self.apply(object).await;
        }
        self.wait_operator_rollout().await;
    }

    /// Waits until the operator's Deployment has rolled out.
    pub async fn wait_operator_rollout(&self) {
        self.kubectl(&[
            "rollout",
            "status",
            "deployment/holdfast",
            "--namespace",
            OPERATOR_NAMESPACE,
        ])
        .await;
    }
}
