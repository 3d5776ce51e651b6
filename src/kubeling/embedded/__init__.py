"""A cluster inside a Python program."""
