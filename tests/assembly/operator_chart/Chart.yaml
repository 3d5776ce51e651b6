apiVersion: v2
name: operator
description: Counts on its programs in each of the ways that popular charts do
version: 1.0.0
