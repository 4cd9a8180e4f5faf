"""What the rest of `nn` is made with: finding and naming weights, and checking data."""

from gradwalk.autograd.core import borrowed
from gradwalk.nn.parts.borrowing import set_weights
from gradwalk.nn.parts.columns import NAME_ATTRIBUTES, Fitted, keep_names, row_in_order
from gradwalk.nn.parts.data import (
    Array,
    Frame,
    as_count,
    as_examples,
    as_frame,
    as_frames,
    as_list,
    as_model_inputs,
    as_option,
    as_setting,
    as_table,
    as_target,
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
from gradwalk.nn.parts.names import name_layers, name_neuron, submodules, subscript, superscript
from gradwalk.nn.parts.places import Place, check_weights, places_in
from gradwalk.nn.parts.units import Unit, find_units, forward_graph, nodes_behind, values_in
from gradwalk.nn.parts.weights import (
    Holder,
    Tensor,
    all_weights,
    are_plain,
    has_attributes,
    is_ours,
    other_parts,
    set_frozen,
    weights_in,
)
