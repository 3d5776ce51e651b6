# No request has this group, so nothing is ever called.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: sample-injector
  labels: {app: injector}
webhooks:
  - name: inject.samples.example.com
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    matchPolicy: Exact
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    clientConfig:
      caBundle: Y2VydGlmaWNhdGU=
      service: {name: injector, namespace: samples, path: /inject/v1, port: 8443}
    rules:
      - apiGroups: [unserved.example.com]
        apiVersions: [v1, v2]
        operations: [CREATE, UPDATE]
        resources: [widgets, widgets/status, gadgets/*]
        scope: Namespaced
    namespaceSelector:
      matchLabels: {injection: enabled}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions:
        - {key: skip-injection, operator: DoesNotExist}
    matchConditions:
      - {name: not-nodes, expression: '!("system:nodes" in request.userInfo.groups)'}
      - name: example.com/no-break-glass
        expression: "!authorizer.requestResource.check('breakglass').allowed()"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: sample-checker
webhooks:
  - name: check.samples.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://127.0.0.1:1/check"}
    rules:
      - {apiGroups: [unserved.example.com], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
  - name: other.samples.example.com
    admissionReviewVersions: [v2, v1beta1]
    sideEffects: None
    clientConfig:
      service: {name: checker, namespace: samples}
    rules:
      - apiGroups: [unserved.example.com]
        apiVersions: [v1]
        operations: [DELETE, CONNECT]
        resources: ["*", "*/scale"]
        scope: Cluster
