from .architecture import Architecture
from .networks import MODELS, Builder, build_network, window_size

__all__ = ["MODELS", "Architecture", "Builder", "build_network", "window_size"]
