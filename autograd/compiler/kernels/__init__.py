"""The native code that runs a program. Only these files import numba.

`one_lane`, `many_lanes` and `unrolled` each run one pass, and `epochs` trains by calling one.
"""
