"""Mathematical text for an output that may not be Unicode, such as a pipe on Windows."""

import codecs
import sys
import unicodedata

_PLAINER = {"−": "-", "×": "*", "·": "*", "→": "->", "←": "<-", "∂": "d", "∇": "grad ", "′": "'"}
_PLAINER |= {"σ": "sigmoid", "Σ": "sum", "√": "sqrt ", "≠": "!=", "≈": "~", "±": "+-", "∞": "inf"}


def _is_raised(sign: str) -> bool:
    return unicodedata.name(sign, "").startswith("SUPERSCRIPT")


def _plainer(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    sign = error.object[error.start]
    text = unicodedata.normalize("NFKC", _PLAINER.get(sign, sign))  # w₂ becomes w2
    before = error.object[: error.start][-1:] or " "
    if _is_raised(sign) and not _is_raised(before):
        text = "^" + text
    return text.encode("ascii", "backslashreplace").decode(), error.start + 1


codecs.register_error("gradwalk", _plainer)


def encodable(text: str) -> str:
    """`text`, with a plain stand-in for each character that `print` could not write."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "gradwalk").decode(encoding)
