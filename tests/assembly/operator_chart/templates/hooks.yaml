apiVersion: batch/v1
kind: Job
metadata:
  name: make-certificate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers: [{name: make, image: example.com/certificates}]
---
apiVersion: v1
kind: Pod
metadata:
  name: test-connection
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  containers: [{name: wget, image: busybox}]
