"""The rules of ResourceQuota, on which admission and the controller must agree."""
