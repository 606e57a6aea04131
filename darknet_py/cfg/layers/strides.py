"""How the window of a convolution or pool moves."""

from typing import NamedTuple

from .base import Shape


class Strides(NamedTuple):
    """With antialiasing the window visits every pixel, and a fixed blur takes the strides."""

    y: int
    x: int
    antialiasing: int = 0

    @property
    def of_window(self) -> tuple[int, int]:
        return (1, 1) if self.antialiasing else (self.y, self.x)

    @property
    def blur_taps(self) -> tuple[float, ...]:
        """Along each axis. Three taps have a pixel of padding."""
        return (0.5, 0.5) if self.antialiasing == 2 else (0.25, 0.5, 0.25)

    def output(self, shape: Shape, padding_less_window: int) -> Shape:
        """Each side becomes (side + padding - window) // stride + 1."""
        growth = padding_less_window - (self.antialiasing == 2)
        return Shape(shape.channels, (shape.height + growth) // self.y + 1, (shape.width + growth) // self.x + 1)

    def __str__(self) -> str:
        return (str(self.x) if self.x == self.y else f"{self.x},{self.y}") + " blurred" * bool(self.antialiasing)
