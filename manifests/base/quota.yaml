# GKE admits a pod of a system priority class outside kube-system only where a quota names that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: holdfast
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  hard:
    pods: "100"
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
