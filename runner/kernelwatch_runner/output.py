"""What a child process prints, for the log and for messages."""

import codecs
from collections.abc import Callable

LONGEST_LINE = 65536


class Output:
    """The log gets whole lines, because the runner and other children write to it meanwhile.

    It gets them in batches, since a slow log would hold up a case that prints in every call.
    """

    def __init__(self, log: Callable[[str], None], kept: int) -> None:
        self.tail = ""
        """The last `kept` characters, with those of an unfinished line."""
        self._log = log
        self._kept = kept
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""

    def add(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self.tail = (self.tail + text)[-self._kept :]
        waiting = self._unfinished + text
        # A progress bar ends each of its states with a carriage return.
        cut = max(waiting.rfind("\n"), waiting.rfind("\r")) + 1
        if len(waiting) - cut > LONGEST_LINE:
            cut = len(waiting)
        self._unfinished = waiting[cut:]
        if cut:
            self._log(waiting[:cut])

    def end(self) -> None:
        if self._unfinished:
            self._log(self._unfinished + "\n")
