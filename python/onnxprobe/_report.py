"""What a job found."""

import html
import json
import os
from ctypes import byref, c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

from ._native import Error, Handle, c_string, declare, declare_checked, declare_free

_TEXT, _JSON, _HTML = 0, 2, 3
_DRAWN = {"check", "diff", "eval"}
_outcome = declare("oxp_report_outcome", c_int, c_void_p)
_render = declare_checked("oxp_report_render", c_void_p, c_void_p, c_int)
_save = declare_checked("oxp_report_save", c_void_p, c_char_p, c_int)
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
        self._html = _rendered(handle, _HTML)
        self._handle: Handle | None = handle  # which knows the files that the job read

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_handle": None}

    @property
    def ok(self) -> bool:
        """Whether the command would exit with 0: no difference, and nothing left undone."""
        return self._status == 0

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self._json)
        return content

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the page that --html writes, but never over a model or a file of the job."""
        if self._handle is not None:
            try:
                return _save(self._handle, c_string(path), _HTML)
            except Error as error:
                if error.code != "io":  # for which Python raises its own kind of OSError below
                    raise
        Path(path).write_text(self._html, encoding="utf-8")

    def _repr_html_(self) -> str | None:
        """For notebooks. The frame keeps the page and the notebook out of each other's reach."""
        if self.to_dict()["command"] not in _DRAWN:
            return None
        return (
            '<iframe sandbox="allow-scripts" title="onnxprobe report" '
            'style="width: 100%; height: 720px; border: 0" '
            f'srcdoc="{html.escape(self._html)}"></iframe>'
        )

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self._text

    # A prompt, a notebook and a failed `assert report.ok` then show the findings.
    __repr__ = __str__
