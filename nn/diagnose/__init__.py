"""Why a network does not learn.

`findings` gathers the `evidence`, and checks the `data`, the `progress` of training and the
`faults` in the graph.
"""

from gradwalk.nn.diagnose.findings import diagnose
