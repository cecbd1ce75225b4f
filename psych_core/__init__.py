"""What MTSP and PMLF share. Only the names exported here are public."""

from psych_core.config_files import load_config
from psych_core.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "load_config"]
