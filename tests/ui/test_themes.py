import pytest

from dltui.model.errors import UsageError
from dltui.ui.themes import ROLES, choose_theme, theme_files, user_folder

OWN = '# für die Nacht 夜\ndark = true\n\n[colors]\naccent = "#FF0000"\n'


def install(content, name="own"):
    user_folder().mkdir(parents=True, exist_ok=True)
    (user_folder() / f"{name}.toml").write_bytes(content if isinstance(content, bytes) else content.encode())


def luminance(colour):
    parts = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05


def test_bundled_themes_are_whole_and_legible():
    assert len(theme_files()) >= 6 and {"light", "colorblind", "terminal"} <= set(theme_files())
    for theme in map(choose_theme, theme_files()):
        assert set(theme.colors) == set(ROLES)
        for role in () if theme.uses_terminal_colours else set(ROLES) - {"background", "surface", "border"}:
            darker, lighter = sorted(luminance(theme.colors[each]) for each in (role, "background"))
            assert lighter / darker >= 4.5, (theme.name, role)


@pytest.mark.parametrize(
    "content",
    [
        OWN,
        "\ufeff" + OWN,
        OWN.replace("\n", "\r\n"),
        OWN.replace("\n", "\n\n"),
        OWN.replace("\n", "\r"),
        OWN.encode("utf-16"),
    ],
)
def test_the_users_theme_overrides_however_it_was_saved(content):
    install(content, "light")
    assert choose_theme("light").colors == choose_theme("midnight").colors | {"accent": "#ff0000"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (OWN.replace("accent", "acent"), "line 5: unknown colour 'acent'; did you mean 'accent'"),
        (OWN.replace("#FF0000", "reddish"), "line 5: accent must be"),
        (OWN.replace("true", "yes"), "line 2"),
        (b"\n\n# f\xfcr\n", "line 3: byte 0xfc is not utf-8 text; save the file as UTF-8"),
        (OWN.replace("dark ", "dark\xa0"), r"line 2: .*dark\\xa0= true.*write each line like"),
        ("```toml\n" + OWN + "```\n", "line 1: .*```toml"),
        pytest.param("dark = " + "[" * 5000 + "]" * 5000, "nested too deeply", id="deep"),
        pytest.param("a" + ".a" * 30_000 + " = 1", "line 1: .*limit of 100 dots", id="dotted"),
        pytest.param("#" * 70_000, "limit of 64", id="large"),
    ],
)
def test_a_mistake_is_named_by_file_and_line(content, words):
    install(content)
    with pytest.raises(UsageError, match=rf"own\.toml.*{words}"):
        choose_theme("own")


def test_a_theme_that_never_ends_is_refused(tmp_path):
    (tmp_path / "zero.toml").symlink_to("/dev/zero")
    with pytest.raises(UsageError, match="not a plain file"):
        choose_theme(str(tmp_path / "zero.toml"))
