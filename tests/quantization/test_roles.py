import io

import numpy as np

import imgkmeans as ik

THEME = {
    "vibrant": "#e63946",
    "dark-vibrant": "#3b0a70",
    "light-vibrant": "#ffe066",
    "muted": "#7d8597",
    "dark-muted": "#22262b",
    "light-muted": "#ece8e1",
}


def luminance(code):
    unit = ik.Palette(code).colors[0] / 255
    light = np.where(unit <= 0.04045, unit / 12.92, ((unit + 0.055) / 1.055) ** 2.4)
    return light @ (0.2126, 0.7152, 0.0722)


def test_each_role_takes_the_colour_that_suits_it():
    roles = ik.Palette(sorted(THEME.values())).roles()
    assert {name: role.color for name, role in roles.items()} == THEME


def test_roles_that_nothing_suits_are_left_out():
    assert list(ik.Palette("black white #ff000080").roles()) == ["dark-muted", "light-muted"]


def test_any_colour_has_one_role_and_readable_text():
    colors = np.random.default_rng(0).integers(256, size=(300, 3), dtype=np.uint8)
    for color in colors:
        (role,) = ik.Palette(color[None]).roles().values()
        darker, lighter = sorted(map(luminance, role))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_css_has_the_roles():
    ik.Palette("#3b0a70").save(file := io.BytesIO(), "css")
    assert file.getvalue().decode().split("\n  ")[1:] == [
        "--color-1: #3b0a70;",
        "--dark-vibrant: #3b0a70;",
        "--on-dark-vibrant: #ffffff;\n}\n",
    ]
