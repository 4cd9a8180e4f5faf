"""The playground: a static site on which gradwalk runs in the visitor's browser.

build.py, bake.py   make the site; the second runs inside Pyodide
web/                the page
worker/             the Python that the page talks to
"""
