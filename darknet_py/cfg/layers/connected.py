"""[connected], a fully connected layer. Unlike a convolution, it stores its weights before its batch norm."""

from ..spec import key, spec
from ..values import flag, positive
from .base import Array, Shape, Weighted, batch_norm_arrays


@spec
class Connected(Weighted):
    section_names = ("connected", "conn")

    output: int = key(positive, 1)
    batch_normalize: bool = key(flag, False)

    @property
    def fan_in(self) -> int:
        return self.input.size

    def infer_shape(self) -> Shape:
        return Shape(self.output, 1, 1)

    @property
    def arrays(self) -> tuple[Array, ...]:
        weight = Array("weight", (self.output, self.fan_in), transposed_in_old_files=True)
        return (
            Array("bias", (self.output,)),
            weight,
            *(batch_norm_arrays(self.output) if self.batch_normalize else ()),
        )

    @property
    def summary(self) -> str:
        return self.activation
