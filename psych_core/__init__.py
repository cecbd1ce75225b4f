"""What MTSP and PMLF share. Only the names exported here are public."""

from psych_core.config.files import load_config
from psych_core.errors import InputError
from psych_core.estimators.fitted import Fitted

__version__ = "0.1.0"
__all__ = ["Fitted", "InputError", "load_config"]
