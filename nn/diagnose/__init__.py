"""Why a network does not learn. `findings` weighs the `evidence`, and the `faults` in the graph."""

from gradwalk.nn.diagnose.findings import diagnose
