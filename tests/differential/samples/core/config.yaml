apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {app.kubernetes.io/name: web, tier: front}
  annotations: {example.com/note: kept by hand}
  finalizers: [example.com/hold]
  ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: web, uid: "1234", controller: true, blockOwnerDeletion: true}
data: {app.properties: "a=1\n", LEVEL: debug}
binaryData: {logo.png: iVBORw0KGgo=}
immutable: false
