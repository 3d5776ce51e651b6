apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: sample-gpu}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {sharing: none}}}]
  extendedResourceName: example.com/gpu
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: sample-local}
spec:
  driver: gpu.example.com
  nodeName: sample-node
  pool: {name: racks/one, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes:
        model: {string: large}
        example.com/index: {int: 0}
        healthy: {bool: true}
        firmware: {version: 1.2.3-rc.1}
      capacity: {memory: {value: 80Gi}}
      taints: [{key: broken, effect: NoSchedule}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: sample-shared}
spec:
  driver: nic.example.com
  nodeSelector:
    nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [one]}]}]
  pool: {name: fabric, generation: 0, resourceSliceCount: 2}
