"""Notice that Windows is logging off or shutting down, for a program that may have no window.

Windows calls no console handler for these once a program has loaded user32.dll, as most libraries do.
It tells top-level windows instead, so this keeps a hidden one.
"""

import ctypes
import sys
import threading
from collections.abc import Callable
from functools import cache

_WM_ENDSESSION = 0x16
_GWLP_WNDPROC = -4
_START_TIMEOUT_S = 5


@cache
def call_at_logoff(action: Callable[[], None]) -> None:
    """Has Windows wait for `action`, on a thread of its own, before it ends the session.

    Asking again for the same action changes nothing, and other systems send a signal instead.
    """
    if sys.platform == "win32":
        listening = threading.Event()
        threading.Thread(target=_run_window, args=[action, listening], name="log-off", daemon=True).start()
        listening.wait(_START_TIMEOUT_S)


if sys.platform == "win32":
    from ctypes.wintypes import DWORD, HWND, INT, LPARAM, LPCWSTR, LPVOID, MSG, UINT, WPARAM

    def _run_window(action: Callable[[], None], listening: threading.Event) -> None:
        # A handle of its own, so that these types change no other library's calls.
        user32 = ctypes.WinDLL("user32")
        procedure_type = ctypes.WINFUNCTYPE(LPARAM, HWND, UINT, WPARAM, LPARAM)
        default_procedure = procedure_type(("DefWindowProcW", user32))
        user32.CreateWindowExW.argtypes = [DWORD, LPCWSTR, LPCWSTR, DWORD, *[INT] * 4, *[LPVOID] * 4]
        user32.CreateWindowExW.restype = HWND
        user32.SetWindowLongPtrW.argtypes = [HWND, INT, procedure_type]

        def receive(window: int, message: int, is_ending: int, detail: int) -> int:
            # The message also comes when the log-off was cancelled.
            if message == _WM_ENDSESSION and is_ending:
                action()
            return int(default_procedure(window, message, is_ending, detail))

        procedure = procedure_type(receive)
        window = user32.CreateWindowExW(0, "STATIC", "Uncomb", 0, 0, 0, 0, 0, None, None, None, None)
        user32.SetWindowLongPtrW(window, _GWLP_WNDPROC, procedure)
        listening.set()
        posted = MSG()
        while user32.GetMessageW(ctypes.byref(posted), None, 0, 0) > 0:
            user32.DispatchMessageW(ctypes.byref(posted))
