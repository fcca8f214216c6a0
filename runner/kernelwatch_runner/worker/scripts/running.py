"""Starting a script as `__main__`, with its timers replaced as their modules are imported."""

import ast
import importlib.abc
import importlib.util
import os
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from kernelwatch_runner.worker import seeding
from kernelwatch_runner.worker.answering import guarded
from kernelwatch_runner.worker.channel import Channel
from kernelwatch_runner.worker.loading import Refused
from kernelwatch_runner.worker.places import is_library
from kernelwatch_runner.worker.requests import Requests
from kernelwatch_runner.worker.scripts.helpers import likely_timers
from kernelwatch_runner.worker.scripts.session import Session
from kernelwatch_runner.worker.scripts.timers import Patch, known_timers, own_timer

MOST_HELPERS = 4
_DECORATOR, _FILL_HEAP = "__kernelwatch_timer__", "__kernelwatch_fill_heap__"


def run_script(channel: Channel, requests: Requests, request: dict[str, Any]) -> dict[str, Any]:
    """It returns when the script ends. `request` is its first `list` or `reach`."""
    script = request["script"]
    path = str(Path(script["path"]).resolve())
    session = Session(channel, requests, path, request["takes_nan"], script["pytest"])
    session.begin(request)
    os.environ["MPLBACKEND"] = "Agg"

    def helpers() -> list[str]:
        return [] if session.has_met else _helpers(path)

    def run() -> dict[str, Any]:
        local = _watch_imports(session, script["timers"], path, requests)
        try:
            if script["pytest"]:
                from kernelwatch_runner.worker.scripts.pytest_plugin import run_tests

                run_tests(session, [script["path"], *script["arguments"]])
            else:
                hooks = {_DECORATOR: partial(own_timer, session), _FILL_HEAP: requests.heap.fill}
                _run_as_main(path, script["arguments"], local, hooks)
        except SystemExit as ending:
            if ending.code not in (None, 0):
                raise
            return {"is_reached": False, "has_exited": True, "helpers": helpers()}
        except ModuleNotFoundError as error:
            requests.explain_missing_module(error)
            raise
        requests.check_imports()
        return {"is_reached": False, "helpers": helpers(), "tunes": requests.has_tuned()}

    return guarded(run, requests)


def _helpers(path: str) -> list[str]:
    """For a script that called no known timer: likely ones in it and in the project's modules."""
    found = []
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(".py") and not is_library(file):
            with suppress(OSError, SyntaxError):
                home = Path(file).stem if file == path else name
                found += [
                    f"{home}:{one}" for one in likely_timers(ast.parse(Path(file).read_bytes()))
                ]
    return found[:MOST_HELPERS]


def _run_as_main(
    path: str, arguments: Sequence[str], timers: set[str], hooks: Mapping[str, object]
) -> None:
    tree = ast.parse(Path(path).read_bytes(), path)
    defined = {one.name: one for one in ast.walk(tree) if isinstance(one, ast.FunctionDef)}
    if missing := timers - defined.keys():
        raise Refused(f"--timer names {min(missing)}, which {Path(path).name} does not define.")
    for function in map(defined.__getitem__, timers):
        first = function.decorator_list[0] if function.decorator_list else function
        function.decorator_list.insert(
            0, ast.copy_location(ast.Name(_DECORATOR, ast.Load()), first)
        )
    tree.body[1:] = _filling_the_heap(tree.body[1:])
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update({"__file__": path, **hooks})
    sys.argv[:] = [path, *arguments]
    sys.path.insert(1, str(Path(path).parent))
    seeding.seed(0)
    exec(compile(tree, path, "exec"), vars(main))


def _filling_the_heap(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """What the script has imported or done so far leaves holes, where its inputs must not land."""
    for statement in statements:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            call = ast.Expr(ast.Call(ast.Name(_FILL_HEAP, ast.Load()), [], []))
            yield ast.fix_missing_locations(ast.copy_location(call, statement))
        yield statement


def _watch_imports(
    session: Session, timers: Sequence[str], path: str, requests: Requests
) -> set[str]:
    """Give the names of the timers that the script defines itself."""
    patches: dict[str, list[Patch]] = {n: [one] for n, one in known_timers(session).items()}
    patches["numpy.random"] = [lambda module: module.seed(0)]
    patches["torch"] = [lambda module: module.manual_seed(0)]
    patches["triton.runtime.autotuner"] = [lambda _: requests.watch_autotuners()]
    local = set()
    for timer in timers:
        module, _, function = timer.rpartition(":")
        module = module.removesuffix(".py").replace("/", ".")
        if module in ("", "__main__") or path.replace("/", ".").endswith(f".{module}.py"):
            local.add(function.rpartition(".")[2])
        else:
            patches.setdefault(module, []).append(partial(_replace_helper, session, function))
    for name in [name for name in patches if name in sys.modules]:
        for patch in patches.pop(name):
            patch(sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(patches))
    return local


def _replace_helper(session: Session, name: str, module: types.ModuleType) -> None:
    *owners, last = name.split(".")
    try:
        owner = reduce(getattr, owners, module)
        helper = getattr(owner, last)
    except AttributeError:
        raise Refused(f"--timer names {name}, which {module.__name__} does not have.") from None
    timer = own_timer(session, helper)
    # A package may only pass on what one of its modules defines.
    for home in (owner, sys.modules.get(getattr(helper, "__module__", ""))):
        if getattr(home, last, None) is helper:
            setattr(home, last, timer)


class _AfterImport(importlib.abc.MetaPathFinder):
    """Patches a module as soon as it has run, before anyone can take a name from it."""

    def __init__(self, patches: dict[str, list[Patch]]) -> None:
        self._patches = patches
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._patches or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _PatchingLoader(spec.loader, lambda: self._patches.pop(name, []))  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any, patches: Callable[[], list[Patch]]) -> None:
        self._loader, self._patches = loader, patches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: types.ModuleType) -> None:
        self._loader.exec_module(module)
        for patch in self._patches():
            patch(module)
