"""Every name taken from scikit-learn's private modules: what to check at each of its releases."""

from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.metadata_routing import _raise_for_params as raise_for_params
from sklearn.utils.metadata_routing import _routing_enabled as routing_enabled
from sklearn.utils.validation import _check_method_params as check_method_params

__all__ = [
    "Interval",
    "StrOptions",
    "check_method_params",
    "raise_for_params",
    "routing_enabled",
    "validate_parameter_constraints",
]
