"""Put off Ctrl-C until the host knows how far a launch got."""

import signal
import threading
from typing import Any


class Interrupts:
    """The handler that was there still runs. A second Ctrl-C is not put off."""

    def __init__(self) -> None:
        self.is_pending = False
        self._before: Any = None

    def __enter__(self) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and callable(signal.getsignal(signal.SIGINT)):
            self._before = signal.signal(signal.SIGINT, self._handle)

    def _handle(self, *given: Any) -> None:
        try:
            self._before(*given)
        except KeyboardInterrupt:
            if self.is_pending:
                raise
            self.is_pending = True

    def __exit__(self, *error: Any) -> None:
        if self._before:
            signal.signal(signal.SIGINT, self._before)
        if self.is_pending and error[0] is None:
            raise KeyboardInterrupt
