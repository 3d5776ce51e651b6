"""Reads a page in Prometheus' text format."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text, prefixes=""):
        """The parser is slow, so a test may name what it wants of a large page."""
        lines = (line for line in text.splitlines() if line.startswith(prefixes))
        families = text_string_to_metric_families("\n".join(lines))
        self.samples = [sample for family in families for sample in family.samples]

    def find(self, series, /, **labels):
        named = (sample for sample in self.samples if sample.name == series)
        return [sample for sample in named if labels.items() <= sample.labels.items()]

    def total(self, series, /, **labels):
        return sum(sample.value for sample in self.find(series, **labels))


def scrape(api, path="/metrics", prefixes=""):
    reply = api.get(path)
    assert reply.code == 200, reply.text
    return Scrape(reply.text, prefixes)
