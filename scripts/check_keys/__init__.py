"""Holds the string keys in the source against the schema table.

    python -m scripts.check_keys

Objects are plain dicts, so mypy accepts `pod["spec"]["nodeNam"]`, and `.get` with a misspelt key
never even fails. This check works out which API types each expression may have, and reports a key
that none of them has. It is as strict as its knowledge allows:

- Where the type is known, the key must be one of its fields. A type is known from the chain that
  leads to it (`x["metadata"]`), through assignments and loops, or from a name such as `pod`. A map,
  such as labels, takes any key.
- Where a value of unknown type is subscripted, the key must be a field of some type.
- Where a word may not be a key at all, as in a tuple or a dict of unknown type, it is reported only
  if it is a slip of the finger away from a field.

Types are not followed from one function into another, nor through attributes. Keys of other
formats, such as a kubeconfig's, are declared in `other_formats.toml`.

Read `schema` (what types have), `values` (what is known of an expression), `inference` (the walk
over a module) and `report`, in that order. `recall` measures how many mistakes are caught.
"""
