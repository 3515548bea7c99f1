# For `holdfast pack --with`, which adds the manifests. See docs/guides/trident.md.
apiVersion: holdfast.dev/v1
kind: Installation
metadata:
  name: trident
spec:
  namespace: trident
  # Takes over a Trident that is there already, and its keys.
  adopt: Unowned
  generatedSecrets:
    # The node plugins and the controller know each other by these names.
    - name: trident-csi
      tls:
        ca: {cert: caCert, key: caKey}
        certificates:
          - {cert: serverCert, key: serverKey, usage: Server, names: [trident-csi]}
          - {cert: clientCert, key: clientKey, usage: Client, names: [trident-node]}
    - name: trident-encryption-keys
      random:
        - {key: aesKey, bytes: 32, encoding: Raw}
