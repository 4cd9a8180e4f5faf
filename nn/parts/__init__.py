"""What the rest of `nn` is made with: finding and naming weights, and checking data."""

from gradwalk.nn.parts.borrowing import borrowed, set_weights
from gradwalk.nn.parts.data import (
    Array,
    as_array,
    as_count,
    as_examples,
    as_list,
    as_option,
    as_setting,
    as_table,
    as_target,
    column_names,
    in_order,
    is_row,
    some_rows,
)
from gradwalk.nn.parts.labels import (
    as_classes,
    as_labels,
    from_one_hot,
    label_array,
    require_several,
)
from gradwalk.nn.parts.names import name_layers, name_neuron, subscript, superscript
from gradwalk.nn.parts.units import Unit, find_units, forward_graph, nodes_behind, values_in
from gradwalk.nn.parts.weights import Holder, Tensor, are_plain, other_parts, set_frozen
