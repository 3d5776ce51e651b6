"""Turns objects into rules, which say where packets go in terms that suit any back end."""
