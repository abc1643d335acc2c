"""A pytest plugin that tries each mutant in a fork of one session, whose imports are paid for."""

import gc
import inspect
import os
import resource
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from functools import _lru_cache_wrapper
from pathlib import Path
from types import CodeType, FunctionType

import pytest
from checkout import rewritten

OPTIONS = ["-q", "--tb=short", "--assert=plain", "-p", "no:cacheprovider", "-p", "no_shrinking"]
QUICK = 0.02  # seconds for a test
TIME_LIMIT = 30  # seconds for a mutant; one that hangs is dead
MEMORY_LIMIT = 2 << 30  # bytes beyond the session's own


class Verdict:
    """Runs `tests` in a fork, naming each on a pipe, and leaves without a report if one fails."""

    def __init__(self, pipe, tests):
        self.pipe, self.tests = pipe, tests

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed:  # in collection
            os._exit(1)
        items = {item.nodeid: item for item in session.items}
        for test in self.tests:
            os.write(self.pipe, f"{test}\n".encode())
            session.config.hook.pytest_runtest_protocol(item=items[test], nextitem=None)
        os._exit(0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(1)


class Trials:
    """`suites` gives each mutated file's tests, as prefixes of ids; `killers` is filled in."""

    def __init__(self, root, mutants, suites, killers):
        self.root, self.mutants, self.suites, self.killers = root, mutants, suites, killers
        self.callers = defaultdict(set)  # by file and function, and by file and None
        self.seconds = {}
        self.kills = defaultdict(Counter)  # keyed like `callers`
        self.trusted = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        self.session, everything = session, gc.get_objects()
        self.functions = {
            (function.__code__.co_filename, function.__code__.co_qualname): function
            for function in everything
            if type(function) is FunctionType
        }
        self.caches = [
            cache
            for cache in everything
            if type(cache) is _lru_cache_wrapper and cache.__module__.startswith("soundmhpe.")
        ]
        for item in session.items:
            self.trace(item)
        if session.testsfailed:
            raise session.Failed("the tests must pass without a mutant")
        gc.freeze()  # or a fork's first collection would copy every page
        for mutant in self.mutants:
            self.killers[mutant.name] = self.killer(mutant)
        return True

    def trace(self, item):
        called, start = set(), time.process_time()
        for threads in (sys, threading):  # this one, and any that the test starts
            threads.settrace(lambda frame, *_: called.add(frame.f_code))
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        for threads in (sys, threading):
            threads.settrace(None)
        self.seconds[item.nodeid] = time.process_time() - start
        for code in called:
            for function in (code.co_qualname, None):
                self.callers[code.co_filename, function].add(item.nodeid)
        for cache in self.caches:
            cache.cache_clear()

    def killer(self, mutant):
        """The first test to fail, or None. Those that have killed nearby for the least go first."""
        path = self.root / mutant.file
        place = str(path), mutant.function
        # What no test calls runs on import, so only a fresh import can show a change in it.
        afresh = not (mutant.function and self.callers[place])
        callers = self.callers[place]
        if afresh:  # a test may read a constant without calling anything
            quick = {test for test, seconds in self.seconds.items() if seconds < QUICK}
            callers = self.callers[str(path), None] | quick
        tests = sorted(
            (test for test in callers if test.startswith(self.suites[mutant.file])),
            key=lambda test: (self.seconds[test] + 0.01) / (self.kills[place][test] + 0.05),
        )
        run = self.run_afresh if afresh else self.run_swapped
        killer = run(path, mutant.function, mutant.source, tests)
        if killer in tests:
            self.kills[place][killer] += 1
        # A test that fails on being forked or run twice would seem to kill everything.
        if killer and (killer, afresh) not in self.trusted:
            control = [killer] if killer in tests else tests[:1]
            if run(path, mutant.function, path.read_text("utf-8"), control):
                raise self.session.Failed(f"{killer} fails in a fork without a mutant")
            self.trusted.add((killer, afresh))
        return killer

    def run_swapped(self, path, function, source, tests):
        code = _codes(compile(source, path, "exec"))[function]

        def run(verdict):
            self.functions[str(path), function].__code__ = code
            self.session.config.pluginmanager.register(verdict)
            verdict.pytest_runtestloop(self.session)

        return _in_a_fork(run, tests)

    def run_afresh(self, path, function, source, tests):
        compile(source, path, "exec")  # a mutant that is not Python must not count as dead

        def run(verdict):
            sys.dont_write_bytecode = True
            for name, module in list(sys.modules.items()):
                if str(inspect.getattr_static(module, "__file__", "")).startswith(str(self.root)):
                    del sys.modules[name]
            files = sorted({test.split("::")[0] for test in tests})
            pytest.main([*OPTIONS, *files], [verdict])

        with rewritten(path, source):
            return _in_a_fork(run, tests)


def _codes(code):
    found = {code.co_qualname: code}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            found |= _codes(inner)
    return found


def _in_a_fork(run, tests):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            pages = int(Path("/proc/self/statm").read_text().split()[0])
            limit = pages * resource.getpagesize() + MEMORY_LIMIT
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
            signal.alarm(TIME_LIMIT)
            run(Verdict(writer, tests))
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        begun = pipe.read().splitlines()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        return "the time limit"
    return (begun[-1] if begun else "importing") if status else None
