"""Deciding, before any work, which files an image may write."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from imgkmeans.batch.finding import Found, is_png
from imgkmeans.errors import ExistingFileError, OptionError
from imgkmeans.forks import cached_property
from imgkmeans.io.files import file_identity
from imgkmeans.io.formats import format_name
from imgkmeans_cli.naming import STREAM, Naming
from imgkmeans_cli.outcome import KeepOriginal


class Order(NamedTuple):
    """One image's work.

    Attributes
    ----------
    source : str
        The input's path.
    format : str
        The main output's format.
    outputs : sequence of str
        The main output's path, then the extras'.
    finished : frozenset of str
        The outputs that an earlier run wrote.
    fallback : str or None
        Where the original is copied if it would not shrink.
    """

    source: str
    format: str
    outputs: Sequence[str]
    finished: frozenset[str] = frozenset()
    fallback: str | None = None

    @property
    def is_in_place(self) -> bool:
        return self.source != STREAM and self.source in self.outputs

    @property
    def is_finished(self) -> bool:
        return bool(self.outputs) and self.finished.issuperset(self.outputs)


@dataclass
class Planner:
    """Holds the rules on overwriting. ``also_read`` are files such as masks and models."""

    naming: Naming
    images: Sequence[Found]
    existing: Literal["refuse", "replace", "skip"] = "refuse"
    only_smaller: bool = False
    also_read: Sequence[str] = ()
    _first_names: dict[Hashable, str] = field(default_factory=dict, init=False)

    def order(self, source: str, stem: str) -> Order:
        """Plan one image, or raise if that would overwrite what must be kept."""
        if self.naming.in_place:
            self._check_replaceable(source)
        format, outputs = self.naming.outputs(source, stem)
        fallback = self._fallback(source, stem, format)
        if fallback and self.is_finished(fallback):
            outputs[0] = fallback
        checked = outputs[1:] if self.naming.in_place else outputs
        return Order(
            source,
            format_name(format),
            outputs,
            frozenset(filter(self.is_finished, checked)),
            fallback,
        )

    def is_finished(self, path: str) -> bool:
        """Whether an earlier run's file is to be left as it is; raise if it cannot be written."""
        if path == STREAM or not _is_taken(path):
            return False
        if file_identity(path) in self._inputs:
            raise ExistingFileError(f"The output {path} is also an input; choose another with -o.")
        if self.existing == "refuse":
            raise ExistingFileError(
                f"{path} exists; pass --force to replace it, or --skip-existing to keep it."
            )
        return self.existing == "skip"

    def _check_replaceable(self, source: str) -> None:
        if not is_png(source):
            raise OptionError(f"--in-place is for PNG files; leave it out for {source}.")
        identity = file_identity(source)
        if identity in self._aids:
            raise KeepOriginal("this run reads it as a mask, weights or a palette")
        if (first := self._first_names.setdefault(identity, source)) != source:
            raise KeepOriginal(f"it is another name of {first}")

    def _fallback(self, source: str, stem: str, format: str) -> str | None:
        if not self.only_smaller:
            return None
        file, suffix = self.naming.file, os.path.splitext(source)[1]
        if self.naming.folder:
            return self.naming.base(stem) + suffix
        return file if file == STREAM or format_name(suffix) == format_name(format) else None

    @cached_property
    def _aids(self) -> set[Hashable]:
        return set(map(file_identity, self.also_read))

    @cached_property
    def _inputs(self) -> set[Hashable]:
        # Standard input may be redirected from a file.
        paths = ["/dev/stdin" if found.path == STREAM else found.path for found in self.images]
        return self._aids.union(map(file_identity, paths))


def _is_taken(path: str) -> bool:
    """Whether something is there that could be lost, unlike /dev/null or a pipe."""
    if os.pardir in path:
        path = os.path.realpath(path)  # new/../a.png exists as soon as new/ is made
    if os.path.exists(path):
        return os.path.isfile(path) or os.path.isdir(path)
    return os.path.lexists(path)
