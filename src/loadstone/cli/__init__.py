"""The command line: one file for each command, and here their exit statuses.

The commands import pandas and all beyond it only when they run, so that the help is quick.
"""

import gc
import logging
import warnings

import click

from loadstone.cli import demo, fit, invariance, score, select, validate
from loadstone.cli.output import say
from loadstone.core.errors import InputError

# Importing and compiling make millions of lasting objects. By default, Python would search them
# for garbage so often that it took a tenth of a short command's time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@click.group(
    commands=[
        demo.demo,
        fit.fit,
        invariance.invariance,
        score.score,
        select.select,
        validate.validate,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="loadstone")
def command() -> None:
    """Bayesian factor analysis and probabilistic PCA, checked against the closed form.

    Start with `loadstone demo`. Exit status: 0 for a sound result; 1 if it did not converge or
    validation did not pass (files are still written); 2 for bad input.
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    logging.disable(logging.WARNING)
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with warnings.catch_warnings(action="ignore"):  # The commands print a fit's own warnings.
            warnings.filterwarnings("default", "loadstone's own compiler")
            # On Windows, click would expand the star of --columns "item*" into file names.
            sound = command.main(
                arguments, "loadstone", standalone_mode=False, windows_expand_args=False
            )
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        say("Interrupted.", error=True)
        return 130
    except InputError as error:
        say(f"Error: {error}", error=True)
        return 2
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        say(f"Error: {error.strerror or error}{where}.", error=True)
        return 2
    finally:
        logging.disable(logging.NOTSET)
        gc.set_threshold(*thresholds)
    return 1 if sound is False else 0
