"""The kinds of evidence that the stacker weighs. Every file here is one, and nothing lists them."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from holue_gallery.evidence.kind import Evidence


@cache
def kinds() -> dict[str, type[Evidence]]:
    """Each kind by the name of its file, which is also the name that it is stored under."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    found = {each.__module__: each for each in Evidence.__subclasses__()}
    return {
        module.name: found[f"{__name__}.{module.name}"]
        for module in iter_modules(__path__)
        if module.name != "kind"
    }
