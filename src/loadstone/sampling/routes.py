"""Run nutpie on our own compiler's code, under a guard; and failing that, on the public route."""

import os
import warnings
from collections.abc import Callable
from functools import cache

from loadstone.core.arguments import check_choice
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.sampling import guard
from loadstone.sampling.chains import Chains
from loadstone.sampling.density import Compiled, Density
from loadstone.sampling.public import PublicCode
from loadstone.sampling.reference import Reference

COMPILER_VARIABLE = "LOADSTONE_COMPILER"

type Run = Callable[[Compiled], Chains]
type Positions = Callable[[Chains], list[Array]]


def by_best_route(
    density: Density, reference: Reference, run: Run, some_draws: Positions
) -> tuple[Chains, str]:
    """Return the chains that `run` gives for a density, and the name of the route taken."""
    choice = os.environ.get(COMPILER_VARIABLE, "native")
    check_choice(choice, COMPILER_VARIABLE, ("native", "public"))
    reason = None
    kernels = True
    if choice == "native":
        try:
            return _natively(density, reference, run, some_draws), "native"
        except (InputError, MemoryError):
            raise
        except NotImplementedError:
            pass  # The model is of a kind that only the public route runs.
        except guard.MismatchError as error:
            reason = str(error)
            kernels = False  # The fault may be in one of them.
        except Exception as error:
            reason = f"it raised {type(error).__name__}: {str(error).partition('\n')[0]}"
    # An error that was not the compiler's comes again here, before the compiler is blamed.
    chains = run(PublicCode(density, kernels))
    if reason:
        _warn_once(reason)
    return chains, "public"


def _natively(density: Density, reference: Reference, run: Run, some_draws: Positions) -> Chains:
    # Imported here, so that the public route works even if private interfaces have moved.
    from loadstone.sampling.native.code import NativeCode

    code = NativeCode(density)
    guard.check_at(density.start, code, reference)
    chains = run(code)
    logp, recorded = chains.statistics["lp"][-1, -1], chains.recorded[-1, -1]
    guard.check_draw(code.last_position, logp, recorded, reference)
    guard.check_around(some_draws(chains), code, reference)
    return chains


@cache
def _warn_once(reason: str) -> None:
    warnings.warn(
        f"loadstone's own compiler was set aside, because {reason}. The draws are not affected: "
        "they come from PyTensor's compiler, which takes longer. To go straight to that, set the "
        f"environment variable {COMPILER_VARIABLE}=public.",
        RuntimeWarning,
        stacklevel=1,
    )
