import struct
from io import BytesIO

import dask.array as da
import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik
from imgkmeans.errors import InputError
from imgkmeans.io.palettes import encode_palette, read_palette
from imgkmeans.io.palettes.notation import parse_colors, to_hex

READABLE = ["json", "gpl", "hex", "pal", "act", "ase", "txt", "png"]
TWO = ["#ff8800", "#000080"]


@pytest.fixture
def read(tmp_path):
    def read(data, suffix):
        (path := tmp_path / f"palette.{suffix}").write_bytes(data)
        return read_palette(path)

    return read


@pytest.mark.parametrize("format", READABLE)
@pytest.mark.parametrize("count", [1, 17, 256])
def test_every_format_keeps_order_and_repeats(read, rng, format, count):
    entries = rng.integers(0, 256, (count, 3), np.uint8)
    entries[0] = entries[-1] = 0
    assert np.array_equal(read(encode_palette(entries, None, format), format)[0], entries)


@pytest.mark.parametrize("format", READABLE)
def test_alpha_and_size_are_kept_or_refused(read, rng, format):
    for entries, unable in (
        (np.uint8([[1, 2, 3, 4], [5, 6, 7, 255], [0, 0, 0, 0]]), ("pal", "act", "ase")),
        (rng.integers(0, 256, (300, 3), np.uint8), ("act",)),
    ):
        if format in unable:
            with pytest.raises(InputError, match="cannot hold"):
                encode_palette(entries, None, format)
        else:
            assert np.array_equal(read(encode_palette(entries, None, format), format)[0], entries)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_json_keeps_depth_and_shares(read, rng, dtype):
    entries = (rng.random((3, 4)) * (250 if "u" in dtype else 1)).astype(dtype)
    again, shares = read(encode_palette(entries, np.array([0.5, 0.3, 0.2]), "json"), "json")
    assert again.dtype == dtype
    assert np.array_equal(again, entries)
    assert shares.tolist() == [0.5, 0.3, 0.2]


def test_an_edited_code_wins_over_its_old_value(read):
    data = encode_palette(np.uint16([[1, 2, 3]]), None, "json").replace(b"#000000", b"#ff0000")
    assert read(data, "json")[0].tolist() == [[65535, 0, 0]]


def test_css():
    expected = b":root {\n  --color-1: #070707;\n}\n"
    assert encode_palette(np.uint8([[7]]), None, "css") == expected


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (
            "gpl",
            "GIMP Palette\nName: Café\nColumns: 2\n# note: 1\n255 136   0\t100 Orange\n\n0 0 128",
        ),
        ("pal", "JASC-PAL\n0100\n2\n255 136 0 255\n0 0 128\n\x1a"),
        ("txt", ";paint.net Palette File\n;Colors: 2\nFFff8800\nFF000080 ; navy\n"),
        ("txt", "#ff8800ff\n000080"),
        ("hex", "# My colours\n#Name: two\nFF8800FF // warm\n 000080  # cool\n"),
        ("hex", "#ff8800 Dark orange\n000080 navy 40%\n"),
        ("hex", "#F80, #000080"),
        ("hex", "rgb(255, 136, 0)\nnavy"),
        ("hex", "ff8800 Orange #100\n000080 Navy #200"),
        ("hex", "#ff8800 Orange #100\n#000080 Facade 20240115"),
        ("hex", "ff8800 Orange 20240115\n000080 Navy #2"),
        ("hex", "Orange ff8800\nNavy 000080"),
        ("hex", "100234 #ff8800\nfacade #000080"),
        ("hex", "My 2 colours, 2024\nff8800\n000080"),
        ("hex", "rgb(255, 136, 0) Orange\nrgb(0, 0, 128) Navy"),
        ("pal", "JASC-PAL\n0100\n2\n255 136 0 Orange\n0 0 128 Navy 2"),
        ("pal", "JASC-PAL\n0100\n2\n255 136 0 255 Dark orange\n0 0 128 900"),
        ("hex", '"Brand colours"\n"#ff8800"\n"#000080"'),
        ("csv", '"name","hex"\n"Dark\norange","#ff8800"\n,\n"Navy","000080"'),
        ("csv", "sep=;\nOur colours;\n\nColour ; Hex code\nRed ; #F80\nBlue ; #000080"),
        ("csv", "file,rank,color\n100234.png,1,#ff8800\nfacade.png,2,#000080"),
        ("tsv", "hex\tarticle\nff8800\t100234\n000080\t100235"),
        ("csv", "color,code\nOrange,#ff8800\nNavy,#000080"),
        ("json", "[[1, 0.533, 0], [0, 0, 0.502, 1]]"),
        ("json", "[[255.0, 136.0, 0.0, 1.0], [0, 0, 128, 1]]"),
        ("json", "[255, 136, 0, 0, 0, 128]"),
        ("json", "[1, 0.533, 0, 1, 0, 0, 0.502, 1]"),
        ("json", '{"format": "imgkmeans-palette", "version": 1.0, "colors": ["f80", "navy"]}'),
        ("json", '["#ff8800", [0, 0, 128]]'),
        ("json", '{"name": "Two", "colors": ["ff8800", "000080"]}'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(read, suffix, text, encoding, ending):
    assert to_hex(read(text.replace("\n", ending).encode(encoding), suffix)[0]) == TWO


def test_binary_files_of_other_programs(read):
    table = bytes([255, 136, 0, 0, 0, 128])
    riff = b"RIFF\x18\0\0\0PAL data\x0c\0\0\0\0\3\2\0" + table[:3] + b"\0" + table[3:] + b"\4"
    assert to_hex(read(riff, "pal")[0]) == TWO
    assert to_hex(read(table * 128, "pal")[0]) == TWO * 128

    def color(model, *values):
        body = struct.pack(f">H2x4s{len(values)}f2x", 1, model, *values)
        return struct.pack(">HI", 1, len(body)) + body

    group = b"\xc0\1\0\0\0\4\0\1\0\0"
    colors = color(b"CMYK", 0, 1, 1, 0) + color(b"Gray", 0.2) + color(b"LAB ", 0.15, -12, -12)
    entries, _ = read(b"ASEF\0\1\0\0\0\0\0\4" + group + colors, "ase")
    assert to_hex(entries) == ["#ff0000", "#333333", "#002b36"]


@pytest.mark.parametrize(
    ("suffix", "data", "cause"),
    [
        ("hex", b"", "no colours"),
        ("hex", b"ff8800\n#ff88zz\n", "line 2"),
        ("hex", b"#ff8800 #ff88z\n", "line 1"),
        ("txt", b"255 128 100\n", "hex codes or RGB numbers"),
        ("gpl", b"GIMP Palette\n1 2 300\n", "line 2"),
        ("pal", b"JASC-PAL\n0100\n3\n1 2 3\n", "count"),
        ("csv", b"name,hex\nSun,ff8800\nNavy,1122\n", "line 3, '1122' is no hex code"),
        ("hex", b"#ff8800\nshoe.png,0.512345\n", "line 2"),
        ("act", bytes(700), "cut short"),
        ("ase", b"ASEF\0\1\0\0\0\0\0\4", "cut short"),
        ("json", b'{"colors": [}', "line 1"),
        ("json", b'{"format": "imgkmeans-palette", "version": 2}', "upgrade"),
        ("json", b'{"colors": [{"name": "red"}]}', "not a colour"),
        ("json", b"7", "colors"),
        ("json", b"[[1, 0, 0], [0, 0, 1]]", "1 or 255"),
        ("json", b"[[255, 0, 0, 1]]", "alpha of 1"),
        ("json", b"[[255, 0, 0], [0, 0.5, 0]]", "both 0.5"),
        ("json", str([9] * 12).encode(), "RGB or RGBA"),
        ("pal", b"JASC-PAL\n0100\n2\n1 2 3 50 shades\n1 2 3\n", "alpha or part of the name"),
        ("hex", b"facade\n#ff8800\n#000080\n", "line 1.*title or label"),
        ("hex", b"20240115\n#ff8800\n#000080\n", "line 1.*title or label"),
        ("hex", b"ff8800 facade\n000080 navy\n", "line 1.*title or label"),
        ("hex", b"#ff8800 Orange #bad\n#000080 Navy\n", "line 1.*title or label"),
        ("hex", b"ff8800\nGold\n000080\n", "line 2.*title or label"),
        ("hex", b"ff8800\n20240115 export\n000080\n", "line 2.*title or label"),
        ("hex", b"ff88zz Orange\n000080\n", "line 1"),
        *[
            ("hex", f"{line}\nff8800\n000080\n".encode(), "line 1.*title or label")
            for line in (
                "Palette 20240115",
                "Palette #100",
                "Palette #123456",
                "#100 greens",
                "Gold",
                "Facade",
                "2024",
                "ff0000 Facade",
                "ff0000 Lot 123456",
                "ff0000 Lot #123456",
                "f00 Red",
            )
        ],
    ],
)
def test_bad_files_name_the_cause(read, suffix, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data, suffix)


def test_any_picture_of_few_colours_is_a_swatch(saved, photo):
    strip = np.uint8([[[255, 136, 0, 255], [9, 9, 9, 0], [0, 0, 128, 255]]]).repeat(5, 0)
    assert to_hex(read_palette(saved(strip, "webp", lossless=True))[0]) == TWO
    with pytest.raises(InputError, match="no swatch"):
        read_palette(saved(photo, "bmp"))


@pytest.mark.parametrize("format", ["png", "gif", "bmp", "tiff"])
def test_an_indexed_picture_gives_its_palette_without_padding(saved, format):
    image = Image.fromarray(np.uint8([[1, 0]]))
    image.putpalette([255, 136, 0, 0, 0, 128, 1, 2, 3])
    assert to_hex(read_palette(saved(image, format, optimize=False))[0]) == [*TWO, "#010203"]


@pytest.mark.parametrize("size", [768, 772])
@pytest.mark.parametrize("text", ["ff8800\n000080\n", '["f80", "navy"]'])
@pytest.mark.parametrize(("encoding", "width"), [("utf-8", 1), ("utf-16-le", 2)])
def test_text_of_a_colour_tables_size_is_text(read, size, text, encoding, width):
    data = text.ljust(size // width).encode(encoding)
    assert to_hex(read(data, "pal")[0]) == to_hex(read_palette(BytesIO(data))[0]) == TWO


def test_a_table_of_printable_bytes_is_a_table(read, rng):
    table = rng.integers(32, 256, (256, 3), np.uint8)
    assert np.array_equal(read(table.tobytes(), "pal")[0], table)


def test_floats_set_the_scale_of_their_list():
    assert to_hex(parse_colors([(1, 0, 0), (0, 0.6, 0)])) == ["#ff0000", "#009900"]


@pytest.mark.parametrize(("format", "dtype"), [("json", "f8"), ("hex", "u1"), ("png", "u1")])
def test_the_largest_palette_loads(read, rng, format, dtype):
    entries = np.c_[np.indices((256, 256)).reshape(2, -1).T, rng.random((1 << 16, 2)) * 200 + 1]
    entries = (entries / (255 if dtype == "f8" else 1)).astype(dtype)
    data = encode_palette(entries, rng.random(len(entries)), format)
    assert np.array_equal(read(data, format)[0], entries)


def test_files_past_the_limits_are_refused(read, saved):
    for data, cause in (
        (b" " * 16_000_001, "16 MB"),
        (b"[" + b"[]," * 600_000, "1,000,000 values"),
        (b"[" + b'"red",' * 70_000 + b'"red"]', "65,536 colours"),
        (b"red\n" * 200_000, "65,536 colours"),
        (b"red " * 70_000, "65,536 colours"),
    ):
        with pytest.raises(InputError, match=cause):
            read(data, "hex")
    with pytest.raises(InputError, match="pixels for a swatch"):
        read_palette(saved(Image.new("1", (4097, 4096)), "png"))


def test_an_open_file_needs_no_name():
    assert to_hex(read_palette(BytesIO(b"ff8800\n000080\n"))[0]) == TWO


@pytest.mark.parametrize(
    "colors",
    [
        "#F80,navy",
        " ff8800  0x000080 ",
        "['#ff8800', '#000080']",
        "rgb(255 136 0); hsl(240, 100%, 25%)",
        ["f80", (0, 0, 128)],
        np.array([[255, 136, 0, 255], [0, 0, 128, 255]]),
        np.array([[255, 136, 0], [0, 0, 128]]) / 255,
        np.uint16([[255, 136, 0], [0, 0, 128]]) * 257,
        da.from_array(np.array([[255, 136, 0], [0, 0, 128]])),
    ],
)
def test_colours_as_people_type_them(colors):
    assert to_hex(parse_colors(colors)) == TWO


@pytest.mark.parametrize("shape", [(70_000, 3), (4000, 4000, 3), (10**6,)])
def test_a_huge_lazy_array_is_refused_without_being_computed(shape):
    lazy = da.zeros(shape).map_blocks(pytest.fail, meta=np.empty(0))
    with pytest.raises(InputError, match="65,536 colours"):
        ik.Palette(lazy)


def test_single_colours_and_alpha():
    assert parse_colors((1, 2, 3)).tolist() == [[1, 2, 3]]
    assert parse_colors(()).shape == (0, 3)
    assert to_hex(parse_colors("000 fff")) == ["#000000", "#ffffff"]
    assert to_hex(parse_colors("transparent #f008 rgba(0,0,255,.5)")) == [
        "#00000000",
        "#ff000088",
        "#0000ff80",
    ]


@pytest.mark.parametrize(
    "colors",
    ["#12345", "reed", "255,128,0", "rgb(300,0,0)", [(256, 0, 0)], [(0.5, 2.0, 0)], 5, None],
)
def test_what_is_no_colour_is_refused(colors):
    with pytest.raises(InputError):
        parse_colors(colors)


def test_the_swatch_of_a_very_large_palette_loads(tmp_path):
    colors = np.arange(17_000, dtype="<u4").view(np.uint8).reshape(-1, 4)[:, :3]
    ik.Palette(colors).save(tmp_path / "large.png")
    assert ik.Palette.load(tmp_path / "large.png") == ik.Palette(colors)
