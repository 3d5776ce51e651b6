apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: sample-fast}
provisioner: disk.example.com
parameters: {type: ssd}
reclaimPolicy: Retain
mountOptions: [noatime]
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
allowedTopologies:
  - matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a, b]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: sample-gold}
driverName: disk.example.com
parameters: {iops: "3000", throughput: "50"}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: zone-a}
storageClassName: sample-fast
nodeTopology: {matchLabels: {zone: a}}
capacity: 100Gi
maximumVolumeSize: 10Gi
