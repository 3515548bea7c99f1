# Trident's installers make this themselves, and leave it out of the manifests that they write.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.trident.netapp.io
spec:
  attachRequired: true
  fsGroupPolicy: ReadWriteOnceWithFSType
