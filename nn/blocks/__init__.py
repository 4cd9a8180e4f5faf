"""Building blocks for larger networks: `Sequential`, and layers for images."""

from gradwalk.nn.blocks.images import (
    AvgPool2d,
    Conv2d,
    Downsample,
    Shape,
    as_shape,
    check_image_axes,
)
from gradwalk.nn.blocks.sequential import Sequential
