"""From a request to its answer, whatever the tracked code raises."""

import importlib
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelwatch.suite import Skip
from kernelwatch_runner.worker.checks.outputs import BadCheck
from kernelwatch_runner.worker.checks.subject import Wrong
from kernelwatch_runner.worker.loading import Refused
from kernelwatch_runner.worker.places import short_path
from kernelwatch_runner.worker.requests import Requests

_MACHINERY = (str(Path(__file__).parents[2]), "<frozen", importlib.__file__)


def describe_error(error: BaseException) -> str:
    """The exception first, for a table's one line; then the frames that are not ours."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith(_MACHINERY)]
    # With no frame of theirs, ours help only if the fault is the worker's.
    in_suite_api = bool(frames) and Path(frames[-1].filename).parent.name == "suite"
    ours = [] if in_suite_api or isinstance(error, SyntaxError | ImportError) else frames
    headline = f"{type(error).__name__}: {error}"
    # As plain tuples, frames are printed without the lines of carets.
    shown = [(short_path(f.filename), f.lineno or 0, f.name, f.line) for f in theirs or ours]
    return "\n".join([headline, "".join(traceback.format_list(shown))]).rstrip()


def answer(requests: Requests, request: dict[str, Any]) -> dict[str, Any]:
    return guarded(lambda: getattr(requests, request.pop("do"))(**request), requests)


def guarded(work: Callable[[], Any], requests: Requests) -> dict[str, Any]:
    try:
        return {"value": work()}
    except Skip as reason:
        return {"failure": "skipped", "message": str(reason)}
    except Refused as reason:
        return {"failure": "refused", "message": str(reason)}
    except Wrong as reason:
        return {"failure": "wrong", "message": str(reason)}
    except BadCheck as reason:
        return {"failure": "crashed", "message": str(reason)}
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        fatal = isinstance(error, MemoryError) or not requests.device_answers()
        return {"failure": "crashed", "message": describe_error(error), "fatal": fatal}
