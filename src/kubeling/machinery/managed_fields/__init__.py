"""Which fields of an object belong to whom: the arithmetic behind managedFields and apply."""
