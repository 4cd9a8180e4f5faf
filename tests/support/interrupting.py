"""Ctrl-C at every line of a job in turn."""

import sys


def interrupted_everywhere(job, every=1):
    """Run `job` with Ctrl-C at each line and call in turn, and yield while the error is held."""
    stop = 0
    while True:
        stop, seen = stop + every, 0

        def tracer(frame, event, arg, stop=stop):
            nonlocal seen
            seen += event in ("call", "line")
            if seen == stop:
                raise KeyboardInterrupt
            return tracer

        before = sys.gettrace()
        try:
            sys.settrace(tracer)
            try:
                job()
            finally:
                sys.settrace(before)
        except KeyboardInterrupt:
            yield
        if seen < stop:
            return
