# Like most DaemonSets it has no readiness probe, so its pods are Ready as soon as they start.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sample-node
  namespace: sample
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sample-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sample-node
        app.kubernetes.io/part-of: sample
    spec:
      serviceAccountName: sample-node
      containers:
        - name: node
          image: holdfast.invalid/sample:v1
          env:
            - name: RESOURCE
              value: nodes
            - name: CSI_DRIVER
              value: sample.csi.holdfast.dev
            - name: REGISTRATION_DIR
              value: /registration
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            privileged: true
          volumeMounts:
            - name: config
              mountPath: /etc/sample
            - name: registration
              mountPath: /registration
            - name: kubelet
              mountPath: /var/lib/kubelet
              mountPropagation: Bidirectional
      volumes:
        - name: config
          configMap:
            name: sample-config
        - name: registration
          hostPath:
            path: /var/lib/kubelet/plugins_registry
        - name: kubelet
          hostPath:
            path: /var/lib/kubelet
