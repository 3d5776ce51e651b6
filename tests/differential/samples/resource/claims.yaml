apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: training}
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: sample-gpu
          allocationMode: ExactCount
          count: 2
          adminAccess: false
          selectors:
            - cel:
                expression: device.capacity["gpu.example.com"].memory.compareTo(quantity("40Gi")) >= 0
          tolerations: [{key: broken, operator: Equal, value: fan, effect: NoExecute, tolerationSeconds: 5}]
      - name: nic
        firstAvailable:
          - {name: fast, deviceClassName: fast-nic, allocationMode: All}
          - {name: any, deviceClassName: nic}
    constraints: [{requests: [gpu, nic/fast], matchAttribute: example.com/numa}]
    config: [{requests: [gpu], opaque: {driver: gpu.example.com, parameters: {sharing: none}}}]
status:
  allocation:
    devices:
      results:
        - {request: gpu, driver: gpu.example.com, pool: racks/one, device: gpu-0, adminAccess: false}
        - {request: nic/any, driver: nic.example.com, pool: fabric, device: nic-0, tolerations: [{key: slow}]}
      config: [{source: FromClaim, requests: [gpu], opaque: {driver: gpu.example.com, parameters: {}}}]
    nodeSelector:
      nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [sample-node]}]}]
  reservedFor: [{resource: pods, name: trainer, uid: "1234"}]
  devices:
    - driver: nic.example.com
      pool: fabric
      device: nic-0
      conditions:
        - {type: Ready, status: "True", reason: Up, message: "", lastTransitionTime: "2025-01-01T00:00:00Z"}
      data: {speed: fast}
      networkData: {interfaceName: net1, ips: [192.0.2.5/24], hardwareAddress: "02:00:00:00:00:01"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-gpu}
spec:
  metadata: {labels: {team: data}, annotations: {note: shared}}
  spec:
    devices:
      requests: [{name: gpu, exactly: {deviceClassName: sample-gpu, adminAccess: false}}]
