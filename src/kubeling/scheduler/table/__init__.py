"""The cluster as columns with a row for each node, so that a plugin judges all nodes at once.

Every column is a cache that is kept current in place. No answer depends on which columns exist or
on the order of the rows, so a fork, which builds its table afresh, decides as its parent does.
"""
