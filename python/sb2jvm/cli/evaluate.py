"""This module defines the command `sb2jvm evaluate`."""

import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from sb2jvm.cli.options import PATH_PARAMETER_TYPE
from sb2jvm.cli.terminal import print_line
from sb2jvm.errors import Refusal, refusing_unexpected_errors
from sb2jvm.limits import MAX_EPISODE_STEPS

EXIT_RETURN_TOO_LOW = 1
"""This is the exit status when the mean return is below --at-least."""

_MAX_FINDINGS_SHOWN = 5


@click.command("evaluate")
@click.argument("export", type=PATH_PARAMETER_TYPE)
@click.option("--env", metavar="ID|MODULE:FUNCTION", help="The Gymnasium environment that Java stands in for.")
@click.option("--java-env", metavar="CLASS", help="A Java simulator, to play wholly in a JVM.")
@click.option("--classpath", multiple=True, metavar="PATH", help="The folders and jars of --java-env.")
@click.option("--config", multiple=True, metavar="KEY=VALUE", help="A setting for the constructor of --java-env.")
@click.option("--episodes", type=click.IntRange(1), default=10, show_default=True, help="How many episodes to play.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Episode k gets this seed plus k.")
@click.option("--sample", is_flag=True, help="Draw actions as in training. The export needs --sampling.")
@click.option("--at-least", type=float, metavar="RETURN", help="Exit with status 1 if the mean return is lower.")
@click.option(
    "--max-steps", type=click.IntRange(1), default=MAX_EPISODE_STEPS, show_default=True, help="Refuse a longer episode."
)
def evaluate_command(
    export: Path,
    env: str | None,
    java_env: str | None,
    classpath: tuple[str, ...],
    config: tuple[str, ...],
    episodes: int,
    seed: int,
    sample: bool,
    at_least: float | None,
    max_steps: int,
) -> None:
    """Play an export in an environment, and show its returns."""
    # Importing the evaluation code late lets the other commands start sooner.
    from sb2jvm.environments.evaluating import evaluate_in_java, evaluate_in_python

    numbers = itertools.count(1)

    def show_episode(episode_return: float, length: int) -> None:
        print_line(f"Episode {next(numbers)} of {episodes}: return {episode_return:.6g} in {length:,} steps", err=True)

    with refusing_unexpected_errors(export):
        if env and not java_env:
            if classpath or config:
                raise Refusal("--classpath and --config belong to --java-env. Leave them out with --env.")
            evaluation = evaluate_in_python(export, env, episodes, seed, sample, max_steps, show_episode)
        elif java_env and not env:
            settings = _parse_config(config)
            evaluation = evaluate_in_java(
                export, java_env, classpath, settings, episodes, seed, sample, max_steps, show_episode
            )
        else:
            raise Refusal("Pass either --env with a Gymnasium ID or module:function, or --java-env with a class.")
        print_line(str(evaluation))
        print_line(_format_observation_findings(evaluation.findings))
    if at_least is not None and not evaluation.mean >= at_least:
        print_line(f"The mean return, {evaluation.mean:.9g}, is below {at_least:.9g}.")
        sys.exit(EXIT_RETURN_TOO_LOW)


def _parse_config(config: Sequence[str]) -> dict[str, str]:
    settings = {}
    for setting in config:
        key, equals, value = setting.partition("=")
        if not equals:
            raise Refusal(f"--config takes KEY=VALUE, and got {setting}.")
        settings[key] = value
    return settings


def _format_observation_findings(findings: Sequence[str] | None) -> str:
    if findings is None:
        return "The observation check did not run, since it needs a JDK."
    if not findings:
        return "The observation check found nothing."
    lines = ["The observation check found:", *(f"  - {finding}" for finding in findings[:_MAX_FINDINGS_SHOWN])]
    if len(findings) > _MAX_FINDINGS_SHOWN:
        lines.append(f"  and {len(findings) - _MAX_FINDINGS_SHOWN} weaker findings")
    return "\n".join(lines)
