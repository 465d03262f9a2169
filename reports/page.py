"""A self-contained HTML page: its sections, the status of its checks, and its metadata."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.files import write_file
from bayeszoo.reports.markup import render_template

RECORDED_PACKAGES = ("bayeszoo", "pymc", "arviz", "numpy", "numba")


class Section(NamedTuple):
    title: str
    blocks: Sequence[Markup]


class CheckStatus(NamedTuple):
    """The outcome of a check. `passed` is None if nothing was checked."""

    passed: bool | None
    message: str


@dataclass(frozen=True)
class Page:
    """The contents of one report.

    Attributes:
        summary: The main result, shown under the title.
        status: The check of the computation.
        record: Settings and seeds, listed at the end. "command" is shown at the top.
        navigation: In a site, the title of every page by its file name, in order.
        model_fit: The check of the model's fit to the data, if there is one.
        file_name: This page's key in `navigation`.
    """

    title: str
    summary: str
    status: CheckStatus
    sections: Sequence[Section]
    record: Mapping[str, str]
    navigation: Mapping[str, str] = field(default_factory=dict)
    model_fit: CheckStatus | None = None
    file_name: str = ""

    @property
    def adjacent_pages(self) -> dict[str, str]:
        """The file names of the "prev" and the "next" page, where these exist."""
        adjacent = {}
        for first, second in pairwise(self.navigation):
            if second == self.file_name:
                adjacent["prev"] = first
            if first == self.file_name:
                adjacent["next"] = second
        return adjacent

    def write_html(self, path: str | os.PathLike[str]) -> Path:
        """Render the page to `path`, and return that path."""
        versions = [f"{name} {version(name)}" for name in RECORDED_PACKAGES]
        versions.append(f"Python {platform.python_version()}")
        html = render_template("page", page=self, versions=", ".join(versions))
        write_file(path, "report", html.encode(errors="replace"))
        return Path(path)


def summarize_checks(posteriors: Mapping[str, Posterior]) -> CheckStatus:
    """Combine the MCMC checks of `posteriors`, whose keys are shown only if there are several."""
    checks = {
        f"{name}, {sampler}" if len(posteriors) > 1 else sampler: check
        for name, posterior in posteriors.items()
        for sampler, check in posterior.checks.items()
    }
    if not checks:
        return CheckStatus(None, "No MCMC was run, so there is nothing to check.")
    messages = {name: f"{name}: {check.headline}" for name, check in checks.items()}
    failures = [messages[name] for name, check in checks.items() if not check.passed]
    if len(checks) == 1:
        message = next(iter(checks.values())).headline
    elif len(posteriors) == 1:
        message = " ".join(messages.values())
    else:
        message = " ".join(failures) or f"All {len(checks)} MCMC checks passed."
    return CheckStatus(not failures, message)


def summarize_estimation_error(max_error: float, quantity: str) -> CheckStatus:
    """The status of estimates of `quantity` whose largest standard error is `max_error` nats."""
    if not max_error:
        return CheckStatus(True, f"Every {quantity} is exact.")
    return CheckStatus(
        True,
        f"Every estimate passed its checks; the largest standard error is {max_error:.2g} nats.",
    )
