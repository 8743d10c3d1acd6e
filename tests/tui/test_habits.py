"""Keys, themes, the editor, and what holds of the application as a whole."""

import codecs
import threading
from pathlib import Path

import pytest

from sagaflow import UsageError
from sagaflow_themes import load_themes
from sagaflow_tui.editor import editor_command
from sagaflow_tui.keys import ACTIONS, Keymap, key_table
from sagaflow_tui.theming import Themes
from tests.support import REPOSITORY
from tests.tui.driving import eventually, press, see, shown


def test_the_manual_has_the_keys_as_they_are():
    assert key_table() in (REPOSITORY / "docs/dashboard.md").read_text(), "paste in `python -m sagaflow_tui.keys`"


def test_no_key_has_two_actions_and_each_action_is_handled_somewhere(desk):
    keys = [key for action in ACTIONS.values() for key in action.keys.split()]
    assert len(keys) == len(set(keys))
    handled = set()
    for view in "12345":
        desk.press(view)
        handled |= {action for action in ACTIONS if desk.board.handler(action)}
    assert handled == set(ACTIONS)


def test_a_remapped_key_leaves_its_old_action():
    keys = Keymap({"cancel": "Ctrl+K, x", "quit": "j"})
    assert [keys.action(key) for key in ("ctrl+k", "x", "c", "j", "down", "q")] == [
        "cancel",
        "cancel",
        "",
        "quit",
        "down",
        "",
    ]
    assert not keys.problems


@pytest.mark.parametrize(
    ("remapped", "said"),
    [
        ({"cancle": "x"}, "dashboard.keys.cancle: there is no such action"),
        ({"cancel": "control-k"}, "'control-k' is not a key"),
        ({"cancel": ""}, "is not a key"),
        ({"zoom": "x", "cancel": "x"}, "x is already given to zoom"),
    ],
)
def test_a_bad_remapping_is_named_and_the_usual_key_stays(remapped, said):
    keys = Keymap(remapped)
    assert said in keys.problems[0]
    assert keys.action("c") == "cancel"


async def test_remapped_keys_work_and_show_in_the_footer_and_the_help(dashboard, stored):
    stored.keys = {"new": "f2", "help": "H"}
    async with dashboard(stored).run_test(size=(120, 36)) as pilot:
        await see(pilot.app, "f2 new", "H help")
        await press(pilot, "H")
        await eventually(
            lambda: any("f2" in row and "Launch a skill" in row for row in shown(pilot.app).split("\n")), pilot.app
        )


async def test_enter_in_a_confirmation_means_no(dashboard, stored):
    async with dashboard(stored).run_test() as pilot:
        await press(pilot, "c")
        await see(pilot.app, "Cancel this run?")
        await press(pilot, "enter", "a", "enter")
        assert stored.sent == []
        await press(pilot, "c", "y")
        assert stored.sent == [("cancel", "fix-1", "", {})]


async def test_clicks_reach_the_board_and_the_buttons_of_a_window(dashboard, stored):
    async def click(text):
        await see(pilot.app, text)
        y, row = next((y, row) for y, row in enumerate(shown(pilot.app).splitlines()) if text in row)
        await pilot.click(offset=(row.index(text), y))
        await press(pilot)

    async with dashboard(stored).run_test(size=(120, 36)) as pilot:
        for text in ("shop/auth", "r retry", "Shipping", "a answer", "y Approve"):
            await click(text)
    assert [sent[:3] for sent in stored.sent] == [("retry", "review-2", "a3"), ("decide", "fix-1", "")]


async def test_typing_a_filter_sets_off_no_action(dashboard, stored):
    async with dashboard(stored).run_test(size=(120, 36)) as pilot:
        await press(pilot, "/", *"sql", "enter")
        await see(pilot.app, "Runs  /sql", "1 of 4", "Review of shop")
        await press(pilot, "escape")
        await see(pilot.app, "release")


async def test_keys_are_answered_while_the_store_hangs_and_a_late_reply_is_dropped(dashboard, stored):
    release, report = threading.Event(), stored.report
    stored.report = lambda run: (run != "review-1" or release.wait()) and report(run)
    async with dashboard(stored, run="review-1").run_test(size=(120, 36)) as pilot:
        await see(pilot.app, "Loading…", "2 defects")
        await pilot.press("j")
        await see(pilot.app, "release  1.4.0")
        release.set()
        await press(pilot)
        assert "Review of shop" not in shown(pilot.app)


async def test_a_theme_chosen_from_the_palette_is_remembered(dashboard, stored):
    async with dashboard(stored).run_test() as pilot:
        await press(pilot, ":", *"theme", "enter", *"li", "enter")
        await eventually(lambda: Themes(stored.paths.config).first == "light", pilot.app)
        assert pilot.app.theme == "light"
    assert not stored.paths.settings_file.exists()


async def test_no_color_leaves_none_and_the_cursor_still_shows(dashboard, stored, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with dashboard(stored).run_test(size=(120, 36)) as pilot:
        for keys in (["j"], ["3", "enter"]):
            await press(pilot, *keys)
            await pilot.pause()
            styles = [
                each.style for strip in pilot.app.screen._compositor.render_strips() for each in strip if each.style
            ]
            assert all(color is None or color.is_default for style in styles for color in (style.color, style.bgcolor))
            assert any(style.reverse for style in styles)


def test_a_theme_of_ones_own_needs_only_what_differs(tmp_path):
    (tmp_path / "Paper.TOML").write_bytes(codecs.BOM_UTF8 + b'dark = false\r\n[colors]\r\nprimary = "#AA0000"\r\n')
    themes, problems = load_themes(tmp_path)
    assert (themes["paper"].colors, problems) == (themes["light"].colors | {"primary": "#AA0000"}, [])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[colors]\nprimary = "blue"', "colors.primary"),
        ('[colors]\nlink = "#000000"', "colors.link"),
        ("dark =", "line 1"),
    ],
)
def test_a_broken_theme_is_named_and_the_others_load(tmp_path, text, said):
    (tmp_path / "themes").mkdir()
    (tmp_path / "themes/mine.toml").write_text(text + "\n")
    assert list(Themes(tmp_path).palettes) == ["dark", "high-contrast", "light"]
    with pytest.raises(UsageError, match=f"mine.toml.*{said}"):
        Themes(tmp_path, "mine")


@pytest.mark.parametrize(("theme", "least"), [("dark", 4), ("light", 4), ("high-contrast", 7)])
def test_text_stands_out_from_every_background(tmp_path, theme, least):
    def luminance(color):
        parts = [int(color[at : at + 2], 16) / 255 for at in (1, 3, 5)]
        red, green, blue = (part / 12.92 if part < 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    colors = load_themes(tmp_path)[0][theme].colors
    for text in ("foreground", "muted", "primary", "accent", "success", "warning", "error"):
        for ground in ("background", "surface", "selection", "added", "removed"):
            darker, lighter = sorted([luminance(colors[text]), luminance(colors[ground])])
            assert lighter / darker >= least, (text, ground)


@pytest.mark.parametrize(
    ("editor", "ending"),
    [("vim", ["+7", "/p/a b.py"]), ("code --wait", ["--wait", "--goto", "/p/a b.py:7"]), ("hx", ["/p/a b.py:7"])],
)
def test_each_editor_is_told_the_line_in_its_own_way(tmp_path, monkeypatch, editor, ending):
    monkeypatch.setenv("VISUAL", f"{tmp_path}/{editor}")
    with pytest.raises(UsageError, match="There is no editor"):
        editor_command(Path("/p/a b.py"), 7)
    (tmp_path / editor.split()[0]).touch(0o700)
    assert editor_command(Path("/p/a b.py"), 7)[1:] == ending
