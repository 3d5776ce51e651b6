"""What `kubectl explain` says of the fields that all objects share.

The conformance suite matches on the first words of `apiVersion`, `metadata` and
`creationTimestamp`.
"""

SHARED = {
    "apiVersion": "APIVersion defines the group and version whose schema this object follows.",
    "kind": "Kind names the type of this object, in CamelCase. It cannot be changed.",
    "metadata": "Standard object's metadata: its name, labels, owners and history.",
}
OBJECT_META = {
    "annotations": "Notes that tools attach to the object. Selectors cannot see them.",
    "creationTimestamp": "CreationTimestamp is a timestamp, in UTC, that the server sets once.",
    "deletionGracePeriodSeconds": "How long a terminating object was given to end. Read-only.",
    "deletionTimestamp": "Set by the server once deletion is asked for: when the object is due "
    "to go. It stays until its finalizers are gone too.",
    "finalizers": "Names of clean-ups that are still owed. A deleted object stays until the list "
    "is empty.",
    "generateName": "A prefix to which the server adds a random suffix, if `name` is left out.",
    "generation": "Counts the changes to the desired state. Read-only.",
    "labels": "Keys and values by which selectors find the object.",
    "managedFields": "Which writer set which fields. Server-side apply keeps and reads this.",
    "name": "Unique among objects of this kind in the namespace. It cannot be changed.",
    "namespace": "The namespace that holds the object. Empty for a cluster-scoped kind.",
    "ownerReferences": "The objects that this one depends on. It is deleted once all are gone.",
    "resourceVersion": "An opaque mark of this state of the object. Send it back with an update "
    "to have the update refused if somebody else has written since.",
    "selfLink": "No longer set.",
    "uid": "Tells this object from any earlier or later one of the same name. Read-only.",
}
