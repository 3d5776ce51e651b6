"""OpenAPI v2 and v3. Clients read it to validate, to compute patches and for `kubectl explain`."""
