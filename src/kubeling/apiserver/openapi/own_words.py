"""The few descriptions that `lightkube-models` does not carry, in our own words."""

OF_SPECIAL_TYPES = {
    "Duration": "A span of time, such as `90s` or `1h30m`.",
    "Time": "A point in time to the second, in the form of RFC 3339.",
    "MicroTime": "A point in time to the microsecond, in the form of RFC 3339.",
    "Quantity": "An amount, as a number with an optional suffix. The suffixes m, k, M, G, T, P and "
    "E are powers of 1000, so `500m` is a half. Ki, Mi, Gi, Ti, Pi and Ei are powers of 1024. An "
    "exponent, as in `12e6`, is allowed too.",
    "IntOrString": "Either an integer or a string, such as a port's number or its name.",
    "RawExtension": "An embedded object of any type.",
    "FieldsV1": "A set of fields, as a tree. The key `f:NAME` stands for a field, `k:KEYS`, "
    "`v:VALUE` or `i:INDEX` for an item of a list, and `.` for the parent itself.",
    "Patch": "The body of a PATCH request. Its content type says in which form it is.",
    "CustomResourceSubresourceStatus": "If present, `.status` is written only through the "
    "subresource `/status`, which ignores changes to all else.",
    "JSON": "Any value that JSON can hold.",
    "JSONSchemaPropsOrArray": "Either a schema or a list of schemas.",
    "JSONSchemaPropsOrBool": "Either a schema or a boolean.",
    "JSONSchemaPropsOrStringArray": "Either a schema or a list of strings.",
}
"""These are no classes in the package, and so have no docstring."""

_OF_READING = {
    "apiVersion": "The group and version whose schema this object follows.",
    "kind": "The type of this object.",
    "metadata": "The name and labels of what was measured.",
    "timestamp": "When the measurement ended.",
    "window": "The span of time, up to `timestamp`, that the measurement stands for.",
}
_OF_LIST = {
    "apiVersion": _OF_READING["apiVersion"],
    "kind": _OF_READING["kind"],
    "metadata": "What all lists have.",
    "items": "The measurements.",
}
_USAGE = "The use of `cpu`, in cores, and of `memory`, as the bytes of the working set."

OF_METRICS_API = {
    "NodeMetrics": ("What a node uses.", _OF_READING | {"usage": _USAGE}),
    "PodMetrics": ("What a pod uses.", _OF_READING | {"containers": "Its running containers."}),
    "ContainerMetrics": ("What a container uses.", {"name": "Its name.", "usage": _USAGE}),
    "NodeMetricsList": ("What several nodes use.", _OF_LIST),
    "PodMetricsList": ("What several pods use.", _OF_LIST),
}
"""The text of each type, and of its fields. Kubernetes leaves this API to an add-on."""
