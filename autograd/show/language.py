"""Translation. Each language is one gettext catalogue in `locale/`, such as `fa.po`."""

import gettext
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

_CATALOGUES = Path(__file__).parent / "locale"
_language = ContextVar("language", default="en")
current_language = _language.get


def languages() -> list[str]:
    """The codes of the known languages."""
    return sorted({"en", *(path.stem for path in _CATALOGUES.glob("*.po"))})


def as_language(lang: str) -> str:
    """A known language's code, however it was typed: "fa", "FA" and "fa-IR" are all "fa"."""
    code = str(lang).strip().lower().replace("_", "-").partition("-")[0]
    if code not in languages():
        raise ValueError(f"unknown language {lang!r}. Choose from {', '.join(languages())}.")
    return code


@contextmanager
def speaking(lang: str) -> Iterator[None]:
    """Write every message of the block in this language."""
    token = _language.set(as_language(lang))
    try:
        yield
    finally:
        _language.reset(token)


def _(message: str) -> str:
    """A message in the present language. Fill in its {named} places afterwards."""
    return _catalogue(current_language()).gettext(message)


def ngettext(one: str, several: str, count: int) -> str:
    """The same for a message that depends on a count."""
    return _catalogue(current_language()).ngettext(one, several, count)


def direction() -> str:
    """The way that the present language's text runs, as HTML's `dir` attribute."""
    return _catalogue(current_language()).info().get("x-direction", "ltr")


@cache
def _catalogue(code: str) -> gettext.NullTranslations:
    if code == "en":
        return gettext.NullTranslations()
    import polib

    binary = polib.pofile(str(_CATALOGUES / f"{code}.po")).to_binary()
    return gettext.GNUTranslations(io.BytesIO(binary))
