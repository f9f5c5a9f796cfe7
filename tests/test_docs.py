"""The reference matches the code, and the manual's links lead somewhere."""

import dataclasses
import inspect
import re
from operator import attrgetter
from urllib.parse import unquote, urlsplit

import pytest
from examples import ROOT
from markdown_it import MarkdownIt  # which comes with rich

import mlejax as ml

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These have no underscore, since other modules use them, but they are not for users.
PLUMBING = {
    "ml.Bootstrap": "of",
    "ml.CensoringScheme": "at random resample rows visits",
    "ml.Maxima": "of",
    "ml.Model": "by_row codings column_names column_rules computed counts mixings observation outcomes parts "
    "signature source trusts_sampler",
    "ml.Profile": "compute",
    "ml.Region": "compute",
}


def texts(page):
    """Each run of text, with its tag and whether it opens a table's row."""
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    for k, token in enumerate(tokens):
        if token.type == "inline":
            yield token.children, tokens[k - 1].tag, tokens[k - 2].type == "tr_open"


def reference():
    """The arguments shown for each name that opens a row. A bare name belongs to the heading above it."""
    entries, owner = {}, None
    for parts, tag, opens_row in texts(ROOT / "docs" / "reference.md"):
        codes = [part.content for part in parts if part.type == "code_inline"]
        if re.fullmatch(r"h\d", tag):
            owner = next(iter(codes), None)
            entries |= dict.fromkeys(codes, "")
        for code in codes if opens_row else ():
            name, bracket, arguments = code.partition("(")
            entries[name if name.startswith("ml.") else f"{owner}.{name}"] = bracket + arguments
    return entries


def members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("mlejax")]
    names = {name for base in own for name in vars(base)} | set(getattr(cls, "__members__", ()))
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    elif "__init__" in vars(cls):
        names |= set(re.findall(r"self\.(\w+)", inspect.getsource(cls.__init__)))
    return {name for name in names if not name.startswith("_")}


def arguments(thing):
    """As the reference writes them. A result's class has none there, since users do not call it."""
    if not (inspect.isroutine(thing) or thing in (ml.Model, ml.Likelihood)) or not callable(thing):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


def interface():
    """The arguments of each public name."""
    names = [*ml.__all__]
    names += [
        f"{each}.{name}" for each in ("plot", "special", "variates") for name in getattr(ml, each).__all__
    ]
    entries = {}
    for name in names:
        thing, path = attrgetter(name)(ml), f"ml.{name}"
        entries[path] = arguments(thing)
        if inspect.isclass(thing):
            public = members(thing) - set(PLUMBING.get(path, "").split())
            entries |= {f"{path}.{each}": arguments(getattr(thing, each, None)) for each in public}
    return entries


def anchors(page):
    """As GitHub makes them from the headings."""
    found = []
    for parts, tag, _ in texts(page):
        if re.fullmatch(r"h\d", tag):
            title = "".join(part.content for part in parts).lower()
            found.append(re.sub(r"[^\w\- ]", "", title).replace(" ", "-"))
    return {slug + (f"-{k}" if k else "") for slug in found for k in range(found.count(slug))}


def broken_links(page):
    broken = []
    for part in (part for parts, _, _ in texts(page) for part in parts):
        address = part.attrs.get("href") or part.attrs.get("src")
        if address and not (link := urlsplit(address)).scheme:
            target = page.parent / unquote(link.path) if link.path else page
            if not target.exists() or (link.fragment and unquote(link.fragment) not in anchors(target)):
                broken.append(address)
    return broken


def test_the_reference_has_every_public_name_and_no_other():
    assert set(reference()) == set(interface())


def test_the_reference_gives_each_call_its_arguments_and_their_defaults():
    shown, real = reference(), interface()
    assert {name: real[name] for name in shown.keys() & real.keys() if shown[name] != real[name]} == {}


def test_the_page_of_families_names_each():
    page = (ROOT / "docs" / "families.md").read_text(encoding="utf-8")
    assert [name for name in ml.families.__all__ if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    assert broken_links(page) == []


def test_a_lost_file_picture_or_heading_is_noticed(tmp_path):
    (tmp_path / "a.md").write_text("# Is it `ok`?\n\n```sh\n# remark\n```\n")
    links = "[a](a.md#is-it-ok) [b](a.md#remark) [c](c.md) ![d](d.png) [e](#here) [f](#gone) `x[0](y)`"
    (tmp_path / "b.md").write_text(f"## Here\n\n| Links |\n|---|\n| {links} |\n")
    assert broken_links(tmp_path / "b.md") == ["a.md#remark", "c.md", "d.png", "#gone"]
