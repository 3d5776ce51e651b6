apiVersion: v1
kind: PersistentVolume
metadata: {name: sample-csi}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Delete
  storageClassName: fast
  volumeAttributesClassName: gold
  mountOptions: [noatime]
  claimRef: {namespace: team, name: data}
  csi:
    driver: disk.example.com
    volumeHandle: disk-1
    volumeAttributes: {tier: gold}
    controllerExpandSecretRef: {name: disk, namespace: team}
    nodeStageSecretRef: {name: disk, namespace: team}
status: {phase: Bound, reason: Claimed, lastPhaseTransitionTime: "2025-01-01T00:00:00Z"}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: sample-local}
spec:
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOncePod]
  volumeMode: Block
  local: {path: /dev/sdb}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: beta.kubernetes.io/os, operator: In, values: [linux]}]}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: sample-iscsi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadOnlyMany]
  iscsi:
    targetPortal: 192.0.2.1:3260
    iqn: iqn.2001-04.com.example:disk
    lun: 0
    initiatorName: iqn.2001-04.com.example:node
    secretRef: {name: chap, namespace: team}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  resources: {requests: {storage: 5Gi}, limits: {storage: 10Gi}}
  selector: {matchLabels: {tier: gold}}
  storageClassName: fast
  volumeAttributesClassName: gold
  volumeName: sample-csi
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
status:
  phase: Bound
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  allocatedResources: {storage: 10Gi}
  allocatedResourceStatuses: {storage: NodeResizePending}
  currentVolumeAttributesClassName: gold
  modifyVolumeStatus: {targetVolumeAttributesClassName: silver, status: Pending}
  conditions: [{type: Resizing, status: "True"}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated, annotations: {volume.beta.kubernetes.io/storage-class: slow}}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  storageClassName: ""
  dataSourceRef: {apiGroup: example.com, kind: Seed, name: first, namespace: ""}
