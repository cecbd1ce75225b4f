"""Checks the packages' named axes on every call that a test makes. `conftest.py` hands `checked` to jaxtyping.

Only shapes and kinds of number count, so a NumPy array may stand in for a JAX one, and integers for floats. A record's
axes are checked among its own fields.
"""

import functools
import inspect
import types
import typing

import jaxtyping


@functools.cache
def _of_any_array(annotation):
    kind = jaxtyping.Real if annotation.dtype is jaxtyping.Float else annotation.dtype
    return kind[typing.Any, annotation.dim_str]


@jaxtyping.jaxtyped(typechecker=None)
def _record_fits(record):
    return all(_fits(getattr(record, name), kind) for name, kind in type(record).__annotations__.items())


def _fits(value, annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray):
        return not hasattr(value, "shape") or isinstance(value, _of_any_array(annotation))
    if origin in (typing.Union, types.UnionType):
        return _fits(value, arguments[0])
    if origin is tuple and isinstance(value, tuple) and len(value) == len(arguments):
        return all(map(_fits, value, arguments))
    if hasattr(annotation, "_fields") and isinstance(value, origin or annotation):
        return _record_fits(value)
    return True


def checked(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*arguments, **options):
        for name, value in signature.bind(*arguments, **options).arguments.items():
            if not _fits(value, signature.parameters[name].annotation):
                raise TypeError(name)
        result = function(*arguments, **options)
        if not _fits(result, signature.return_annotation):
            raise TypeError("return")
        return result

    return checking
