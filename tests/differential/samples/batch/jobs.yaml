# No success policy: Kubernetes drops the connection when a Job has one but no `completions`.
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  activeDeadlineSeconds: 600
  backoffLimit: 2
  ttlSecondsAfterFinished: 100
  template:
    metadata: {labels: {app: migrate}}
    spec:
      restartPolicy: OnFailure
      containers: [{name: main, image: "migrate:1"}]
status:
  startTime: "2025-01-01T00:00:00Z"
  completionTime: "2025-01-01T00:01:00Z"
  succeeded: 1
  ready: 0
  terminating: 0
  uncountedTerminatedPods: {}
  conditions:
    - {type: SuccessCriteriaMet, status: "True", reason: CompletionsReached}
    - {type: Complete, status: "True"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: shards, labels: {team: data}}
spec:
  completionMode: Indexed
  completions: 10
  parallelism: 3
  backoffLimitPerIndex: 1
  maxFailedIndexes: 5
  suspend: true
  managedBy: example.com/queue
  podReplacementPolicy: Failed
  manualSelector: true
  selector: {matchLabels: {app: shards}}
  podFailurePolicy:
    rules:
      - {action: FailIndex, onExitCodes: {containerName: main, operator: In, values: [1, 42]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata: {labels: {app: shards}}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "shard:1"}]
status:
  startTime: "2025-01-01T00:00:00Z"
  active: 2
  ready: 2
  terminating: 1
  succeeded: 3
  failed: 2
  completedIndexes: 0,4-5
  failedIndexes: "1"
  uncountedTerminatedPods: {succeeded: [first], failed: [other]}
