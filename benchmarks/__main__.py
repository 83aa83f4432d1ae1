"""Run benchmarks and print their results as Markdown tables."""

from functools import partial

import click

from benchmarks import (
    against_lavaan,
    any_model,
    calibration,
    confirmatory,
    coverage,
    data_warnings,
    efficiency,
    factor_count,
    faults,
    joint,
    least_squares,
    optima,
    ordinal,
    ordinal_verdicts,
    peers,
    reports,
    scaling,
    startup,
    structural,
    structural_verdicts,
    validating,
    validator,
    verdicts,
)

SPEED = {
    "efficiency": efficiency.efficiency,
    "other-samplers": efficiency.other_samplers,
    "wide": efficiency.wide,
    "confirmatory": confirmatory.confirmatory,
    "lavaan": confirmatory.lavaan,
    "structural": structural.structural,
    "structural-growth": structural.structural_scaling,
    "structural-ml": against_lavaan.speed,
    "structural-ml-growth": against_lavaan.growth,
    "ordinal": ordinal.ordinal,
    "ordinal-efficiency": ordinal.ordinal_efficiency,
    "ordinal-select": factor_count.ordinal_select,
    "wls": least_squares.against_lavaan,
    "wls-growth": least_squares.growth,
    "joint": joint.joint,
    "quadrature": joint.quadrature,
    "startup": startup.startup,
    "judging": verdicts.judging,
    "validating": validating.validating,
    "any-model-cost": any_model.cost,
    "any-model-size": any_model.size,
    "peers": peers.peers,
    "reports": reports.reports,
    "scaling": scaling.scaling,
    "columns": scaling.columns,
    "blocks": scaling.blocks,
}
STUDIES = {
    "false-alarms": validator.false_alarms,
    "power": validator.power,
    "fit-false-alarms": verdicts.fit_false_alarms,
    "fit-power": verdicts.fit_power,
    "ordinal-false-alarms": ordinal_verdicts.ordinal_false_alarms,
    "ordinal-power": ordinal_verdicts.ordinal_power,
    "any-model-false-alarms": any_model.false_alarms,
    "any-model-aligned": any_model.aligned,
    "any-model-power": any_model.power,
    "structural-false-alarms": structural_verdicts.false_alarms,
    "structural-calibration": calibration.of_structural_model,
    "other-calibration": calibration.of_other_models,
    "faults": faults.faults,
    "calibration": calibration.calibration,
    "data-warnings": data_warnings.data_warnings,
    "coverage": coverage.coverage,
    "factor-count": factor_count.factor_count,
    "ordinal-factor-count": factor_count.ordinal_factor_count,
    "wls-against-nuts": least_squares.against_nuts,
    "optima": optima.optima,
    "lavaan-agreement": against_lavaan.agreement,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*SPEED, *STUDIES]))
@click.option(
    "--usps", type=click.Path(exists=True), help="A CSV of USPS threes, a row of pixels each."
)
def main(names, usps):
    """Run the named benchmarks, or all those of speed and memory. Run nothing beside them."""
    known = SPEED | STUDIES | {"wide": partial(efficiency.wide, usps)}
    for name in names or SPEED:
        click.echo(f"\n## {name}\n")
        for number, row in enumerate(known[name]()):
            if number == 0:
                click.echo(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
            click.echo(f"| {' | '.join(map(str, row.values()))} |")


if __name__ == "__main__":
    main()
