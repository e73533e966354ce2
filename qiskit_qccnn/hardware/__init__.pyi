from .record import DeviceReport
from .settings import Spending, TileRules

__all__ = ["DeviceReport", "Spending", "TileRules"]
