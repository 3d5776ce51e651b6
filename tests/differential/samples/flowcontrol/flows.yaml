apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: sample-batch}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 1
    lendablePercent: 100
    borrowingLimitPercent: 20
    limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 10}}
status:
  conditions: [{type: ConcurrencyShared, status: "True", reason: Shared}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: sample-batch}
spec:
  priorityLevelConfiguration: {name: sample-batch}
  matchingPrecedence: 8000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {namespace: reports, name: "*"}}
        - {kind: User, user: {name: reporter}}
        - {kind: Group, group: {name: reporters}}
      resourceRules:
        - {verbs: [list], apiGroups: [""], resources: [events], namespaces: [reports]}
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true}
      nonResourceRules: [{verbs: [get], nonResourceURLs: [/healthz/*]}]
