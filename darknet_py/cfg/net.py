"""The [net] section."""

from .dialects import ALEXEYAB
from .spec import Spec, key, spec
from .training import Training
from .values import flag, positive


@spec
class Net(Spec):
    section_names = ("net", "network")
    training_spec = Training

    width: int = key(positive)
    height: int = key(positive)
    channels: int = key(positive)
    letter_box: bool = key(flag, lambda above: above.dialect.letterbox, fork=ALEXEYAB)
