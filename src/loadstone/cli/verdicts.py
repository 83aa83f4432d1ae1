"""The option that the commands which validate share."""

import click

details_option = click.option(
    "--details", is_flag=True, help="Print the table of checks even if they all pass."
)
