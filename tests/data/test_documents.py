"""YAML is read as text, with its places, and within limits."""

import pytest

from ppcf_fed.data.documents import MAX_BYTES, parse_document, read_document
from ppcf_fed.errors import InputError

CLEAN = "a:\n  b: [no, 01, 1e-5, é]\n  c:\n"


def refusal(content, **options):
    with pytest.raises(InputError) as caught:
        parse_document(content, "file.yaml", **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  \r\n"),
        CLEAN.replace(" ", "\u00a0"),
        f"---\n# A comment\n{CLEAN}...\n",
        '{"a": {"b": ["no", "01", 1e-5, "é"], "c": null}}',
    ],
)
def test_scalars_stay_text_however_the_file_was_saved(text):
    tree = parse_document(text.encode(), "file.yaml").tree
    assert tree == {"a": {"b": ["no", "01", "1e-5", "é"], "c": None}}


def test_what_powershell_redirects_into_a_file():
    assert parse_document(CLEAN.encode("utf-16"), "file.yaml") == parse_document(CLEAN, "file.yaml")


def test_keys_stay_text_and_a_graft_leaves_an_alias_alone():
    document = parse_document("a: &a {null: <<, 1: ~, =: ''}\nb: *a", "file.yaml")
    document.graft(("b", "1"), parse_document("x", "other.yaml"))
    assert document.tree == {"a": {"null": "<<", "1": None, "=": ""}, "b": {"null": "<<", "1": "x", "=": ""}}


def test_merges_give_way_to_earlier_merges_and_to_own_keys():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: {<<: *b}"
    tree = parse_document(text, "file.yaml").tree
    assert tree["c"] == {"x": "3", "y": "1", "z": "2"}
    assert tree["d"] == tree["b"]


def test_places_reach_list_items_and_follow_grafts():
    document = parse_document("a:\n  - x\n  - y\nb:\n  c: 1\n", "one.yaml")
    document.graft(("b",), parse_document("\nd: 2\n", "two.yaml"))
    assert document.place(("a", "1")) == "one.yaml, line 3"
    assert document.place(("b", "d")) == "two.yaml, line 2"
    assert document.place(("b", "c")) == "two.yaml"


@pytest.mark.parametrize(
    ("content", "place", "cause"),
    [
        ("a: 1\nb: 2\na: 3\n", 3, "'a' is given twice"),
        ("a:\n\tb: 1\n", 2, "indent with spaces, not tabs"),
        ("a: [1, 2\nb: 3\n", 2, "from line 1"),
        ("a: 1\n---\nb: 2\n", 2, "expected a single document"),
        ("a: *nowhere\n", 1, "undefined alias"),
        ("[a]: 1\n", 1, "a key must be plain text"),
        ("a: {b:2}\n", 1, "'b:2' has no value"),
        ("a: {b: 1,5}\n", 1, "decimals with a point"),
        ("a: é\nb: \x1b\n", 2, "remove the control character '\\x1b'"),
        ("a: 1\nb: é\n".encode("cp1252"), 2, "Save it as UTF-8"),
        ("a: 1\n".encode("utf-16-le"), 1, "Save it as UTF-8"),
        ("a: \udce9", 1, "Save it as UTF-8"),
    ],
    ids=ascii,
)
def test_a_fault_names_its_line(content, place, cause):
    message = refusal(content)
    assert message.startswith(f"file.yaml, line {place}: ")
    assert cause in message


def test_a_value_from_the_command_line_has_no_line():
    assert refusal("[1, 2", numbered=False).startswith("file.yaml: not valid YAML")


BOMBS = {
    "aliases": "k0: &k0 x\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12)),
    "long aliases": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]",
    "cycle": "a: &a [*a]",
    "merge cycle": "a: &a {<<: *a}",
    "brackets": "[" * 500_000,
    "dashes": "- " * 400_000,
    "flat": f"[{'a,' * 400_000}]",
}


@pytest.mark.parametrize("name", BOMBS)
def test_bombs_are_refused(name):
    assert refusal(BOMBS[name]).endswith("Simplify it.")


def test_a_large_file_is_refused_and_not_cut_short(tmp_path):
    (path := tmp_path / "large.yaml").write_text("a: " + "x" * MAX_BYTES)
    with pytest.raises(InputError, match="too large"):
        read_document(path)


def test_tags_build_nothing():
    assert parse_document("!!python/object/apply:builtins.len [abc]", "file.yaml").tree == ["abc"]


@pytest.mark.parametrize("name", ["absent.yaml", ".", "data\0.yaml"], ids=ascii)
def test_a_path_that_is_no_file(tmp_path, name):
    with pytest.raises(InputError, match="the path"):
        read_document(tmp_path / name)
