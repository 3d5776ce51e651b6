apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.samples.example.com
spec:
  group: samples.example.com
  scope: Namespaced
  names: {plural: pools, kind: Pool}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-validations:
            - {rule: "self.metadata.name.startsWith('p')", message: names begin with p}
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - rule: self.min <= self.max
                  messageExpression: "'the least is ' + (self.min > 100 ? 'far ' : '') + 'too large'"
                  fieldPath: .min
                - {rule: "has(self.zone) || !has(oldSelf.zone)", reason: FieldValueRequired, message: a zone stays}
              properties:
                min: {type: integer, default: 1, x-kubernetes-validations: [{rule: self >= 0}]}
                max: {type: integer}
                zone:
                  type: string
                  maxLength: 20
                  x-kubernetes-validations:
                    - {rule: "self == oldSelf.orValue('east')", optionalOldSelf: true, reason: FieldValueForbidden}
                weights:
                  type: object
                  maxProperties: 8
                  additionalProperties:
                    type: number
                    x-kubernetes-validations: [{rule: self < 1.0, reason: FieldValueDuplicate}]
                members:
                  type: array
                  maxItems: 16
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  x-kubernetes-validations:
                    - rule: self.all(a, self.exists_one(b, a.host == b.host))
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      host: {type: string, maxLength: 253, x-kubernetes-validations: [{rule: self == oldSelf}]}
---
apiVersion: samples.example.com/v1
kind: Pool
metadata: {name: primary}
spec:
  min: 2
  max: 2
  zone: east
  weights: {cpu: 0.5}
  members: [{name: a, host: a.example.com}, {name: b, host: other}]
