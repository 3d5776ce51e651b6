apiVersion: v1
kind: Node
metadata: {name: sample-node, labels: {kubernetes.io/os: linux}}
spec:
  podCIDR: 10.244.1.0/24
  podCIDRs: [10.244.1.0/24, "fd00:1::/64"]
  providerID: example://1
  externalID: one
  unschedulable: true
  taints: [{key: dedicated, value: web, effect: NoExecute, timeAdded: "2025-01-01T00:00:00Z"}]
  configSource: {configMap: {namespace: kube-system, name: kubelet, kubeletConfigKey: config}}
status:
  capacity: {cpu: "4", pods: "110"}
  allocatable: {cpu: 3500m}
  addresses: [{type: InternalIP, address: 192.0.2.1}]
  conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2025-01-01T00:00:00Z"}]
  daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
  nodeInfo: {kubeletVersion: v1.34.3, swap: {capacity: 1024}}
  images: [{names: ["web:1"], sizeBytes: 100}]
  runtimeHandlers: [{name: runc, features: {userNamespaces: true}}]
  features: {supplementalGroupsPolicy: true}
  config: {error: none}
