"""Which spec reads which section of a cfg."""

from ..errors import DarknetError, did_you_mean, quoted
from .layers.activation import Activation, Empty
from .layers.attention import Sam, ScaleChannels
from .layers.base import Layer
from .layers.connected import Connected
from .layers.convolution import Convolutional, Deconvolutional, Local
from .layers.dropout import Dropout
from .layers.heads import Detection, GaussianYolo, Region, Yolo
from .layers.normalization import Batchnorm, L2Norm, Normalization
from .layers.pooling import Avgpool, LocalAvgpool, Maxpool
from .layers.resample import Crop, Reorg, Reorg3d, Upsample
from .layers.route import Route
from .layers.shortcut import Shortcut
from .layers.softmax import Cost, Logistic, Softmax
from .net import Net
from .syntax import Section

LAYER_SPECS: tuple[type[Layer], ...] = (
    *(Convolutional, Deconvolutional, Local, Connected),
    *(Maxpool, LocalAvgpool, Avgpool, Crop, Upsample, Reorg, Reorg3d),
    *(Route, Shortcut, Sam, ScaleChannels),
    *(Activation, Batchnorm, Normalization, L2Norm, Dropout, Empty),
    *(Softmax, Logistic, Cost),
    *(Detection, Region, Yolo, GaussianYolo),
)
_SPEC_BY_NAME = {name: spec for spec in LAYER_SPECS for name in spec.section_names}
UNSUPPORTED_SECTIONS = {
    **dict.fromkeys(("rnn", "gru", "lstm", "crnn", "conv_lstm", "history"), "works on sequences, not single images"),
    "contrastive": "learns embeddings for tracking",
    "iseg": "segments instances",
    "implicit": "is an experiment that no released model uses",
}


def spec_for(section: Section) -> type[Layer]:
    if section.name in _SPEC_BY_NAME:
        return _SPEC_BY_NAME[section.name]
    if section.name in Net.section_names:
        raise DarknetError(f"{section.place()}: a cfg has only one [net] section. Remove this one.")
    if section.name in UNSUPPORTED_SECTIONS:
        raise DarknetError(
            f"{section.place()}: Darknet's [{section.name}] is not supported, as it "
            f"{UNSUPPORTED_SECTIONS[section.name]}. Use a cfg without it, or Darknet itself."
        )
    raise DarknetError(
        f"{section.place()}: unknown section {quoted(f'[{section.name}]')}.{did_you_mean(section.name, _SPEC_BY_NAME)} "
        "Neither Darknet has it. Correct the name, or use the fork that this cfg was written for."
    )
