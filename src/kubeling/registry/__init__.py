"""The API without HTTP: kinds, and the one path by which every object is written."""
