"""The ResNet ports that `bench.commands` has checked."""

from functools import partial

from tests.checking import resnet_port
from tfparity import compat

RESNETS = {
    "resnet_50": {"size": 224, "width": 64, "blocks": (3, 4, 6, 3)},
    "narrow_26": {"size": 32, "width": 8, "blocks": (8,)},
    "narrow_50": {"size": 32, "width": 8, "blocks": (16,)},
    "narrow_98": {"size": 32, "width": 8, "blocks": (32,)},
}


def rounding_otherwise(**settings):
    """A port that equals TF1 bit for bit would spare the checker its search for the noise floor."""
    norm = compat.BatchNormalization(**settings)
    return (lambda x: norm(x * 3 / 3)) if settings["name"] == "conv_0_norm" else norm


globals().update(
    (name, partial(resnet_port.build, norm=rounding_otherwise, **shape))
    for name, shape in RESNETS.items()
)
