"""The field checks that kinds share."""
