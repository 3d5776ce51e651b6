# No request has this group, so nothing is ever evaluated.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sample-limits
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: unserved.example.com/v1, kind: Limit}
  matchConstraints:
    matchPolicy: Exact
    namespaceSelector:
      matchLabels: {environment: test}
    resourceRules:
      - apiGroups: [unserved.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [widgets]
        resourceNames: [first, second]
    excludeResourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [DELETE], resources: [gadgets], scope: Cluster}
  matchConditions:
    - {name: has-limit, expression: "params != null && has(params.limit)"}
  variables:
    - {name: replicas, expression: "object.spec.?replicas.orValue(1)"}
    - {name: over, expression: "variables.replicas > params.limit"}
  validations:
    - expression: "!variables.over"
      message: too many replicas
      messageExpression: "'at most ' + string(params.limit) + ' in ' + namespaceObject.metadata.name"
      reason: Forbidden
    - expression: "oldObject == null || authorizer.group('').resource('pods').check('get').allowed()"
  auditAnnotations:
    - {key: replicas, valueExpression: "string(variables.replicas)"}
status:
  observedGeneration: 1
  typeChecking:
    expressionWarnings:
      - {fieldRef: "spec.validations[0].expression", warning: undefined field}
  conditions:
    - type: Checked
      status: "True"
      reason: Done
      message: all is well
      lastTransitionTime: "2025-01-01T00:00:00Z"
      observedGeneration: 1
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sample-limits-by-name
spec:
  policyName: sample-limits
  validationActions: [Deny, Audit]
  paramRef: {name: limit, namespace: samples, parameterNotFoundAction: Deny}
  matchResources:
    objectSelector:
      matchExpressions:
        - {key: tier, operator: In, values: [front]}
    resourceRules:
      - {apiGroups: [unserved.example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sample-limits-by-label
spec:
  policyName: sample-limits
  validationActions: [Warn]
  paramRef:
    selector:
      matchLabels: {limit: replicas}
    parameterNotFoundAction: Allow
