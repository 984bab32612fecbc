"""Write reference.md from the docstrings. Run it after changing one: python docs/reference.py"""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import imgkmeans as ik
from imgkmeans.integrations.sklearn import KMeans
from imgkmeans.options import Reading

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# API reference

Written from the docstrings by `python docs/reference.py`. [The library](api.md) has what all
functions share, such as the options that `**reading` stands for.
"""
TABLES = {"Parameters": "parameter", "Attributes": "attribute", "Raises": "raises"}


def public_objects() -> Iterator[tuple[str, Any]]:
    """Every public function and class under the name that users call it by; errors last."""
    packages = {"ik": ik, "ik.features": ik.features, "ik.batch": ik.batch}
    named = [
        (f"{prefix}.{name}", getattr(package, name))
        for prefix, package in (packages | {"ik.transforms": ik.transforms}).items()
        for name in sorted(package.__all__, key=str.swapcase)
    ]
    named.append(("imgkmeans.integrations.sklearn.KMeans", KMeans))
    yield from sorted(
        (pair for pair in named if not inspect.ismodule(pair[1])),
        key=lambda pair: inspect.isclass(pair[1]) and issubclass(pair[1], ik.Error),
    )


def members(kind: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that this package gives a class."""
    ours = [
        base for base in getattr(kind, "__mro__", ()) if base.__module__.startswith("imgkmeans")
    ]
    for name, member in {n: m for base in reversed(ours) for n, m in vars(base).items()}.items():
        member = getattr(kind, name) if isinstance(member, classmethod) else member
        is_ours = getattr(member, "__module__", "imgkmeans").startswith("imgkmeans")
        is_routine = inspect.isfunction(member) or inspect.ismethod(member)
        if (
            name[0] != "_"
            and is_ours
            and (is_routine or isinstance(member, property | cached_property))
        ):
            yield name, member


def render() -> str:
    """The whole page."""
    parts = [OPENING]
    for name, value in public_objects():
        parts.append(f"## {name}\n")
        if inspect.isfunction(value):
            parts.append(f"`{_call(value.__name__, value)}`\n")
        parts += _sections(inspect.cleandoc(value.__doc__))
        for member_name, member in members(value):
            call = _call(member_name, member) if callable(member) else member_name
            parts += [f"### `{value.__name__}.{call}`\n", *_sections(inspect.getdoc(member) or "")]
    return "\n".join(parts).replace("```", "\0").replace("``", "`").replace("\0", "```")


def _call(name: str, function: Any) -> str:
    """A signature without its types, which the tables give in words."""
    signature = inspect.signature(function)
    given = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    if Reading.__annotations__.keys() <= signature.parameters.keys():
        given = [p for p in given if p.name not in Reading.__annotations__]
        given.append(inspect.Parameter("reading", inspect.Parameter.VAR_KEYWORD))
    return f"{name}{inspect.Signature([p for p in given if p.name != 'self'])}"


def _sections(docstring: str) -> Iterator[str]:
    summary, *rest = re.split(r"\n+^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    yield f"{summary}\n"
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        if title in TABLES:
            rows = "".join(f"| {term} | {meaning} |\n" for term, meaning in _entries(body))
            yield f"| {TABLES[title]} | |\n| --- | --- |\n{rows}"
        elif title == "Examples":
            yield f"```pycon\n{body}\n```\n"
        elif title in ("Returns", "Yields"):
            yield from (
                f"{title} {term}. {meaning}".strip() + "\n" for term, meaning in _entries(body)
            )
        elif title != "Other Parameters":
            yield f"{title}: {' '.join(body.split())}\n"


def _entries(body: str) -> Iterator[tuple[str, str]]:
    for term, meaning in re.findall(r"^(\S.*)\n?((?:^ .*\n?|^\n)*)", body, re.M):
        name, _, kind = term.replace("|", "\\|").partition(" : ")
        yield f"`{name}`{f': {kind}' * bool(kind)}", " ".join(meaning.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
