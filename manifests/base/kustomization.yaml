apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../../crds
  - quota.yaml
  - rbac.yaml
  - deployment.yaml
images:
  # Add `newName` for the registry that you push the image to.
  - name: holdfast
    newTag: 0.1.0
