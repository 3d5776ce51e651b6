"""The entries that the plan calls for, and how they differ from those that were last written.

Several rules may need one entry, as two Services with three endpoints each share a chain. So
entries are counted, and only a count that leaves or reaches zero makes a difference. Several owners
may also claim one subject, as two Services with the same external IP do. The lowest rank holds, and
then the first owner by name, so that all nodes agree.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from kubeling.network.firewall.entries import Entry
from kubeling.network.plan.planner import Owner
from kubeling.network.plan.rules import Rule


class EntryCounts:
    def __init__(
        self, skeleton: Iterable[Entry], render: Callable[[Rule], Iterable[Entry]]
    ) -> None:
        self.entries: Counter[Entry] = Counter(skeleton)
        """With the number of rules that need each."""
        self.in_force: dict[Hashable, Rule] = {}
        self._render = render
        self._subjects: dict[Owner, list[Hashable]] = {}
        self._claims: dict[Hashable, dict[Owner, Rule]] = {}
        self._differences: dict[Entry, int] = {}

    def put(self, owner: Owner, rules: Iterable[Rule]) -> list[Rule]:
        """Replaces an owner's rules. Returns those that have come into force or gone out of it."""
        before = self._subjects.pop(owner, [])
        for subject in before:
            del self._claims[subject][owner]
        for rule in rules:
            claims = self._claims.setdefault(rule.subject, {})
            if owner not in claims:
                claims[owner] = rule
                self._subjects.setdefault(owner, []).append(rule.subject)
        subjects = dict.fromkeys([*before, *self._subjects.get(owner, ())])
        return [rule for subject in subjects for rule in self._decide(subject)]

    def take_differences(self) -> tuple[list[Entry], list[Entry]]:
        """The entries that have been removed and added since the last call."""
        differences, self._differences = self._differences, {}
        removed = [entry for entry, step in differences.items() if step < 0]
        return removed, [entry for entry, step in differences.items() if step > 0]

    def _decide(self, subject: Hashable) -> list[Rule]:
        old = self.in_force.pop(subject, None)
        new = None
        if claims := self._claims[subject]:
            new = self.in_force[subject] = claims[min(claims, key=lambda o: (claims[o].rank, o))]
        else:
            del self._claims[subject]
        if old == new:
            return []
        for rule, step in ((new, 1), (old, -1)):
            for entry in self._render(rule) if rule else ():
                self._count(entry, step)
        return [rule for rule in (old, new) if rule]

    def _count(self, entry: Entry, step: int) -> None:
        was_needed = entry in self.entries
        self.entries[entry] += step
        if not self.entries[entry]:
            del self.entries[entry]
        if was_needed != (entry in self.entries):
            self._differences[entry] = self._differences.get(entry, 0) + step
