"""Reading LLVM's object files: what they call, and linking those for x86-64 Linux."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

# What every process has, from the C library and, for a large stack frame, from Windows itself.
_ALWAYS_PRESENT = re.compile(
    r"mem(set|cpy|move|cmp|set_pattern16)|bzero|__chkstk"
    r"|(a?(sin|cos|tan)h?|atan2|cbrt|sqrt|hypot|pow|exp2?|expm1|log(2|10|1p)?|erfc?|fmod"
    r"|floor|ceil|trunc|round|rint)f?"
)
# From the System V ABI and its AMD64 supplement.
_SYMTAB, _RELA, _NOBITS, _ALLOC = 2, 4, 8, 2
_ABSOLUTE, _RELATIVE, _THROUGH_GOT = (1,), (2, 4), (9, 41, 42)
_JUMP_TO_NEXT_WORD = b"\xff\x25\0\0\0\0"


class _Section(NamedTuple):
    kind: int
    flags: int
    start: int
    size: int
    link: int
    info: int
    alignment: int

    def of(self, code: bytes) -> bytes:
        return bytes(self.size) if self.kind == _NOBITS else code[self.start :][: self.size]


class _Symbol(NamedTuple):
    name: str
    section: int  # 0 if it is defined elsewhere
    offset: int


def missing_symbols(code: bytes) -> list[str]:
    """What an object file calls that a process may lack. It would load, and crash on the call.

    Generating code adds calls that the IR does not show, so the object itself is read. It is ELF,
    also on Windows, or else Mach-O.
    """
    symbols = _elf_symbols(code) if code.startswith(b"\x7fELF") else _mach_o_symbols(code)
    needed = (symbol.name for symbol in symbols if symbol.name and not symbol.section)
    return [name for name in needed if not _ALWAYS_PRESENT.fullmatch(name)]


def link(code: bytes, name: str) -> tuple[bytes, int, list[tuple[int, str]]]:
    """Lay out position-independent x86-64 ELF as one image that can run at any address.

    Returns the image, where the named function starts in it, and the places of the words to which
    the address of a C function must be added or, if they name none, that of the image.
    """
    sections, symbols = _elf_sections(code), _elf_symbols(code)
    image, starts, words = bytearray(), {}, []
    for number, section in enumerate(sections):
        if section.flags & _ALLOC:
            image += bytes(-len(image) % max(section.alignment, 1))
            starts[number] = len(image)
            image += section.of(code)
    places = {
        each: starts[each.section] + each.offset for each in symbols if each.section in starts
    }
    for symbol in symbols:
        if symbol.name and not symbol.section:
            places[symbol] = len(image)
            words.append((len(image) + len(_JUMP_TO_NEXT_WORD), symbol.name))
            image += _JUMP_TO_NEXT_WORD + bytes(8)

    for section in sections:
        if section.kind == _RELA and section.info in starts:
            for offset, kind, number, addend in struct.iter_unpack("<QIIq", section.of(code)):
                at, target = starts[section.info] + offset, places[symbols[number]] + addend
                if kind in _ABSOLUTE:
                    struct.pack_into("<q", image, at, target)
                    words.append((at, ""))
                elif kind in _RELATIVE:
                    struct.pack_into("<i", image, at, target - at)
                elif kind in _THROUGH_GOT and not symbols[number].section:
                    struct.pack_into("<i", image, at, target + len(_JUMP_TO_NEXT_WORD) - at)
                else:
                    raise RuntimeError(f"{name} has a relocation of the unknown kind {kind}")
    (entry,) = (place for symbol, place in places.items() if symbol.name == name)
    return bytes(image), entry, words


def _elf_sections(code: bytes) -> list[_Section]:
    table, size, count = struct.unpack_from("<Q10xHH", code, 0x28)
    headers = (struct.unpack_from("<4xIQ8xQQIIQ", code, table + n * size) for n in range(count))
    return [_Section(*header) for header in headers]


def _elf_symbols(code: bytes) -> list[_Symbol]:
    sections = _elf_sections(code)
    (table,) = (section for section in sections if section.kind == _SYMTAB)
    rows, names = struct.iter_unpack("<I2xHQ8x", table.of(code)), sections[table.link].start
    return [_Symbol(_text_at(code, names + name), *place) for name, *place in rows]


def _mach_o_symbols(code: bytes) -> Iterator[_Symbol]:
    command = 32
    while (header := struct.unpack_from("<5I", code, command))[0] != _SYMTAB:
        command += header[1]
    start, count, names = header[2:]
    for name, *place in struct.iter_unpack("<IxB2xQ", code[start : start + 16 * count]):
        yield _Symbol(_text_at(code, names + name).removeprefix("_"), *place)


def _text_at(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode()
