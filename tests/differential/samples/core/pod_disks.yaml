apiVersion: v1
kind: PodTemplate
metadata: {name: disks}
template:
  spec:
    containers: [{name: app, image: app}]
    volumes:
      - {name: a, nfs: {server: nfs.example.com, path: /export}}
      - {name: b, gcePersistentDisk: {pdName: disk, partition: 1}}
      - {name: c, awsElasticBlockStore: {volumeID: vol-1}}
      - {name: d, gitRepo: {repository: repo, directory: src}}
      - name: e
        iscsi:
          targetPortal: 192.0.2.1:3260
          iqn: iqn.2001-04.com.example:disk
          lun: 1
          initiatorName: eui.0123456789ABCDEF
          chapAuthSession: true
          secretRef: {name: chap}
      - {name: f, glusterfs: {endpoints: gluster, path: volume}}
      - {name: g, rbd: {monitors: ["192.0.2.1:6789"], image: disk}}
      - {name: h, flexVolume: {driver: example/lvm, options: {size: 1g}}}
      - {name: i, cinder: {volumeID: disk, secretRef: {name: cloud}}}
      - {name: j, cephfs: {monitors: ["192.0.2.1:6789"]}}
      - {name: k, flocker: {datasetName: data}}
      - {name: l, fc: {targetWWNs: [500a0982991b8dc5], lun: 2}}
      - {name: m, azureFile: {secretName: azure, shareName: share}}
      - {name: "n", azureDisk: {diskName: disk, diskURI: /subscriptions/1/disk, kind: Managed}}
      - {name: o, vsphereVolume: {volumePath: disk.vmdk}}
      - {name: p, quobyte: {registry: "registry:7861", volume: data, tenant: team}}
      - {name: q, photonPersistentDisk: {pdID: disk}}
      - {name: r, portworxVolume: {volumeID: disk}}
      - {name: s, scaleIO: {gateway: gateway, system: system, volumeName: data, secretRef: {name: scale}}}
      - {name: t, storageos: {volumeName: data, volumeNamespace: team, secretRef: {name: storage}}}
