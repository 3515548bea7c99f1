apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdfast
    spec:
      serviceAccountName: holdfast
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: holdfast
          image: holdfast
          args: [run]
          env:
            - name: HOLDFAST_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: HOLDFAST_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              # Twice what the largest source, of 32 MiB, takes while it is read.
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Where Helm renders. Values may be secret, so it is not on a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
