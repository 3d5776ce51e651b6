# No sample has selectableFields: with them, a spoilt schema makes the real server drop the request.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.samples.example.com
  labels: {app.kubernetes.io/name: backup-operator}
spec:
  group: samples.example.com
  scope: Namespaced
  names: {plural: backups, singular: backup, kind: Backup, listKind: BackupList, shortNames: [bkp], categories: [samples]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.workers, statusReplicasPath: .status.workers, labelSelectorPath: .status.selector}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode, description: How much is copied}
        - {name: Workers, type: integer, format: int32, priority: 1, jsonPath: .spec.workers}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object, properties: {name: {type: string, maxLength: 40}}}
            spec:
              type: object
              required: [target]
              properties:
                mode: {type: string, enum: [Full, Incremental], default: Full}
                target: {type: string, minLength: 2, maxLength: 63, pattern: "^[a-z][-a-z0-9]*$"}
                workers: {type: integer, format: int32, minimum: 0, maximum: 100, default: 1}
                ratio: {type: number, minimum: 0, exclusiveMinimum: true, multipleOf: 0.25}
                note: {type: string, nullable: true}
                port:
                  x-kubernetes-int-or-string: true
                  anyOf: [{type: integer}, {type: string}]
                tags: {type: array, minItems: 1, maxItems: 2, items: {type: string}, x-kubernetes-list-type: set}
                limits: {type: object, maxProperties: 4, additionalProperties: {type: integer}, x-kubernetes-map-type: atomic}
                options: {type: object, x-kubernetes-preserve-unknown-fields: true}
                hook: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                store:
                  type: object
                  properties:
                    url: {type: string, format: uri}
                    claim: {type: string}
                  oneOf: [{required: [url]}, {required: [claim]}]
            status:
              type: object
              properties:
                workers: {type: integer}
                selector: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type]
                    properties:
                      type: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: samples.example.com/v1
kind: Backup
metadata:
  name: nightly
  labels: {tier: data}
  annotations: {example.com/owner: storage}
  finalizers: [example.com/snapshots]
spec:
  mode: Incremental
  target: orders
  workers: 2
  ratio: 0.75
  note: weekdays
  port: 8443
  tags: [daily, offsite]
  limits: {files: 1000}
  options: {compress: true, levels: [1, {deep: 2}]}
  hook:
    apiVersion: batch/v1
    kind: Job
    metadata: {name: quiesce, namespace: data, labels: {step: before}}
    spec: {parallelism: 1}
  store: {url: "https://backups.example.com/orders"}
status:
  workers: 2
  selector: backup=nightly
  conditions: [{type: Ready, lastTransitionTime: "2024-05-01T10:00:00Z"}]
