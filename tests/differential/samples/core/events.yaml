apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {kind: Pod, namespace: team, name: web, fieldPath: "spec.containers{web}"}
reason: Pulled
message: Pulled the image
type: Normal
source: {component: kubelet, host: node-1}
count: 2
firstTimestamp: "2025-01-01T00:00:00Z"
eventTime: "2025-01-01T00:00:00.000001Z"
action: Pull
reportingComponent: example.com/kubelet
reportingInstance: node-1
series: {count: 2, lastObservedTime: "2025-01-01T00:01:00.000001Z"}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: web.2}
regarding: {kind: Pod, namespace: team, name: web}
related: {kind: Node, name: node-1}
reason: Scheduled
note: Assigned to node-1
type: Normal
eventTime: "2025-01-01T00:00:00.000001Z"
action: Binding
reportingController: example.com/scheduler
reportingInstance: scheduler-1
deprecatedCount: 0
deprecatedSource: {component: ""}
series: {count: 2, lastObservedTime: "2025-01-01T00:01:00.000001Z"}
