"""What a call does besides returning its output, and which changes of that break its callers.

None of it is wrong in itself: a kernel may work in place, or cache a weight. What breaks a caller
is a head that starts to do it.
"""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from kernelwatch import limits
from kernelwatch.records import Amount, Name, Record, Text

STRAY_ERROR = 0.3
"""One value this far off is no rounding: a step of e5m2, the coarsest float, is a quarter."""
STRAY_GROWTH = 8.0
"""Arbitrary. It keeps a base and a head on either side of `STRAY_ERROR` from differing."""

DIFFERS = "differs"
"""The hazard of a head whose output is not base's."""
NARROWER = "narrower"
"""That of a head which fails on input values that base copes with."""
_OF_A_DUEL = {DIFFERS, NARROWER}

_Names = Annotated[list[Name], Field(max_length=limits.MAX_ENTRIES)]
_Texts = Annotated[dict[Name, Text], Field(max_length=limits.MAX_ENTRIES)]


class Behaviour(Record):
    inputs: _Names | None = None
    """The tensors, arrays and lists that the call can reach, by their variables' names."""
    writes: _Names | None = None
    ignores: _Names | None = None
    """Inputs whose new values moved the reference and not the output, such as a cached weight."""
    outputs: _Texts | None = None
    """The type and layout of each output."""
    aliases: _Names | None = None
    """Outputs that lie in the memory of an input which the call only reads."""
    reuses: _Names | None = None
    """Outputs that the next call overwrites, though they are no input."""
    tracked: _Names | None = None
    """Outputs that a gradient can flow back from."""
    switches: _Texts | None = None
    """Process-wide settings that it leaves changed, with their values."""
    hazards: _Texts | None = None
    """A sentence for each kind. An empty one means that it could not be ruled out."""
    worst_error: Amount | None = None
    """Of a single value, in units of its own size."""
    worst_place: Text | None = None
    check: _Texts | None = None
    """Python's version, and hashes of `reference`, `error` and the functions that they call."""
    digest: Name | None = None
    """Of an output that involves no rounding, and was the same on every call."""
    fingerprint: Name | None = None
    """Of any output's bits. Two that are not equal may differ by rounding alone."""

    @property
    def cautions(self) -> list[str]:
        return [sentence for sentence in (self.hazards or {}).values() if sentence]


def changed_check(base: Behaviour | None, head: Behaviour | None) -> str | None:
    """The first function of the check whose code changed. That needs one version of Python."""
    before, after = ((one and one.check) or {} for one in (base, head))
    if before.get("python") != after.get("python"):
        return None
    return next((name for name, code in before.items() if after.get(name, code) != code), None)


def behaviour_changes(base: Behaviour | None, head: Behaviour | None) -> dict[str, str]:
    """What head does and base did not: a sentence for each kind, the likeliest cause first."""
    if base is None or head is None:
        return {}
    changes = {
        kind: sentence
        for kind, sentence in (head.hazards or {}).items()
        if sentence and kind not in (base.hazards or {})
    }
    # An output may have lain in an input that base wrote, so then none is known to be a copy.
    shared = {*(base.aliases or ()), *(base.reuses or ())}
    own_outputs = set() if base.writes else set(base.outputs or ()) - shared
    for kind, among, sentence in (
        ("writes", base.inputs, "it overwrites its input {}, which base did not"),
        ("ignores", base.inputs, "it no longer reads its input {} on each call"),
        ("aliases", own_outputs, "its {} shares memory with an input, and base's was a copy"),
        ("reuses", own_outputs, "each call overwrites the last call's {}, which base did not"),
    ):
        known = set(among or ()) - set(getattr(base, kind) or ())
        if names := [f"`{name}`" for name in getattr(head, kind) or () if name in known]:
            changes[kind] = sentence.format(", ".join(names[:3]))
    if base.tracked and len(head.tracked or ()) < len(base.tracked):
        lost = next(name for name in base.tracked if name not in (head.tracked or ()))
        changes["tracked"] = f"no gradient flows back from its `{lost}`, and one did from base's"
    for name, value in (head.switches or {}).items():
        if (base.switches or {}).get(name) != value:
            changes[name] = f"it leaves {name} at {value} for the whole process, which base did not"
    if (output := _output_change(base.outputs or {}, head.outputs or {})) is not None:
        changes["outputs"] = output
    if base.worst_error is not None and head.worst_place and head.worst_error is not None:
        limit = max(STRAY_ERROR, STRAY_GROWTH * base.worst_error)
        changes |= {"stray": head.worst_place} if head.worst_error > limit else {}
    return dict(sorted(changes.items(), key=lambda change: change[0] == DIFFERS))


def is_mended(good: Behaviour, broken: Sequence[Behaviour], later: Behaviour) -> bool:
    """Whether a later run has none of the faults that duels have found since a good one.

    Only a duel sees that an output differs or is narrower. Such a fault is known to be gone only
    if it changed the output's bits, and the old ones are back.
    """
    kinds = [_OF_A_DUEL & set(one.hazards or ()) for one in broken]
    has_old_bits = [one.fingerprint == good.fingerprint for one in broken]
    if any(kinds) and not (good.fingerprint and later.fingerprint == good.fingerprint):
        return False
    if any(old and NARROWER in kind for kind, old in zip(kinds, has_old_bits, strict=True)):
        return False
    shows = not has_old_bits[0] if kinds[0] else bool(behaviour_changes(good, broken[0]))
    return shows and behaviour_changes(good, later).keys() <= _OF_A_DUEL


def _output_change(before: dict[str, str], after: dict[str, str]) -> str | None:
    """By position, so that a tuple may become a named tuple or a dataclass."""
    if before.keys() == after.keys():
        after = {name: after[name] for name in before}
    if len(before) != len(after):
        return f"it returns {len(after)} tensors or arrays, and base returned {len(before)}"
    for old, (name, new) in zip(before.values(), after.items(), strict=True):
        if old != new:
            return f"its {name} is {new}, and base's was {old}"
    return None
