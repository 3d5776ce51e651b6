apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: sample.example.com}
spec:
  attachRequired: false
  podInfoOnMount: true
  storageCapacity: true
  requiresRepublish: true
  seLinuxMount: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 3600}]
  nodeAllocatableUpdatePeriodSeconds: 60
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: sample-node}
spec:
  drivers:
    - {name: sample.example.com, nodeID: i-1234, topologyKeys: [example.com/zone], allocatable: {count: 25}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: sample-named}
spec:
  attacher: sample.example.com
  nodeName: sample-node
  source: {persistentVolumeName: data}
status:
  attached: true
  attachmentMetadata: {devicePath: /dev/xvdb}
  detachError: {time: "2025-01-01T00:00:00Z", message: busy, errorCode: 9}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: sample-inline}
spec:
  attacher: sample.example.com
  nodeName: sample-node
  source:
    inlineVolumeSpec:
      accessModes: [ReadWriteOnce]
      csi: {driver: sample.example.com, volumeHandle: vol-1}
