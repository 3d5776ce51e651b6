apiVersion: v1
kind: Endpoints
metadata: {name: web}
subsets:
  - addresses:
      - {ip: 10.1.0.5, hostname: web-0, nodeName: node-1, targetRef: {kind: Pod, name: web-0}}
    notReadyAddresses: [{ip: 10.1.0.6}]
    ports:
      - {name: http, port: 80, protocol: TCP, appProtocol: http}
      - {name: metrics, port: 9090}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-abc
  labels: {kubernetes.io/service-name: web}
addressType: IPv4
endpoints:
  - addresses: [10.1.0.5]
    conditions: {ready: true, serving: true, terminating: false}
    hostname: web-0
    nodeName: node-1
    zone: west
    hints: {forZones: [{name: west}], forNodes: [{name: node-1}]}
    deprecatedTopology: {example.com/rack: one}
    targetRef: {kind: Pod, name: web-0}
ports:
  - {name: http, port: 80, protocol: TCP, appProtocol: http}
  - {port: 9090}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: named}
addressType: FQDN
endpoints: [{addresses: [db.example.com]}]
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: more}
spec: {cidrs: ["2001:db8::/112"]}
status:
  conditions:
    - {type: Ready, status: "True", reason: Done, message: ok, lastTransitionTime: "2024-01-01T00:00:00Z"}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.7}
spec:
  parentRef: {group: example.com, resource: gateways, namespace: default, name: front}
