apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: "*/15 2-4 * * mon-fri"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  suspend: false
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 2
  jobTemplate:
    metadata: {labels: {app: backup}}
    spec:
      backoffLimit: 1
      manualSelector: false
      podFailurePolicy:
        rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "backup:1"}]
status:
  active: [{apiVersion: batch/v1, kind: Job, name: backup-1}]
  lastScheduleTime: "2025-01-01T02:00:00Z"
  lastSuccessfulTime: "2025-01-01T02:01:00Z"
