"""The encodings in which objects arrive. Each parser raises ValueError on bad input."""
