"""The silent differences between TF1 and Keras 3: what findings link to and the guide prints."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

PAGE = "docs/differences.md"


@dataclass(frozen=True)
class Difference:
    """One way in which the obvious port runs without an error and computes something else."""

    slug: str
    group: str
    title: str
    symptom: str
    tf1: str
    port: str
    size: str
    fix: str

    @property
    def link(self) -> str:
        return f"{PAGE}#{self.slug}"


@cache
def catalogue() -> dict[str, Difference]:
    """Every entry by its slug, in the order of the guide. The texts are Markdown."""
    groups = tomllib.loads((files(__name__) / "catalogue.toml").read_text(encoding="utf-8"))
    return {
        slug: Difference(slug, group, **entry)
        for group, entries in groups.items()
        for slug, entry in entries.items()
    }


def find_difference(slug: str) -> Difference:
    return catalogue()[slug]
