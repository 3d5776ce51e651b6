apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routers.samples.example.com
spec:
  group: samples.example.com
  scope: Cluster
  names: {plural: routers, kind: Router}
  preserveUnknownFields: false
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1, v1beta1]
      clientConfig:
        service: {namespace: routing, name: converter, path: /convert, port: 9443}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, description: A router, properties: {class: {type: string}}}
    - name: v1beta1
      served: false
      storage: false
      deprecated: true
      deprecationWarning: use v1
      additionalPrinterColumns: [{name: Age, type: date, jsonPath: .metadata.creationTimestamp}]
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
status:
  acceptedNames: {plural: routers, singular: router, kind: Router, listKind: RouterList}
  storedVersions: [v1]
  conditions:
    - {type: NamesAccepted, status: "True", reason: NoConflicts, message: no conflicts found, lastTransitionTime: "2024-05-01T10:00:00Z"}
