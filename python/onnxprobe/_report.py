"""What a job found."""

import json
from ctypes import byref, c_char_p, c_int, c_void_p
from typing import Any

from ._native import Handle, declare, declare_checked, declare_free

_TEXT, _JSON = 0, 2
_outcome = declare("oxp_report_outcome", c_int, c_void_p)
_render = declare_checked("oxp_report_render", c_void_p, c_void_p, c_int)
_free = declare_free("oxp_report_free")


def report_handle() -> Handle:
    return Handle(_free)


def _rendered(handle: Handle, form: int) -> str:
    text = c_char_p()
    _render(byref(text), handle, form)
    return (text.value or b"").decode(errors="replace")


class Report:
    """str() gives the command's text, and to_dict() its JSON. A report is true when it is `ok`."""

    def __init__(self, handle: Handle) -> None:
        self._status: int = _outcome(handle)
        self._text = _rendered(handle, _TEXT).rstrip("\n")
        self._json = _rendered(handle, _JSON)

    @property
    def ok(self) -> bool:
        """Whether the command would exit with 0: no difference, and nothing left undone."""
        return self._status == 0

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self._json)
        return content

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self._text

    # A prompt, a notebook and a failed `assert report.ok` then show the findings.
    __repr__ = __str__
