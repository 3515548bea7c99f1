# An add-on that can write to one namespace only. Pod Security is what limits its pods.
apiVersion: v1
kind: Namespace
metadata:
  name: team
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: installer
  namespace: team
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: installer
  namespace: team
rules:
  - apiGroups: ["", apps]
    resources: [configmaps, services, serviceaccounts, deployments, pods]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: installer
  namespace: team
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: installer}
subjects:
  - {kind: ServiceAccount, name: installer, namespace: team}
---
apiVersion: holdfast.dev/v1
kind: Installation
metadata:
  name: team-addon
spec:
  namespace: team
  serviceAccount: {namespace: team, name: installer}
  sources:
    - configMap: {namespace: team, name: manifests}
