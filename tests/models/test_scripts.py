"""A lecture model's script checks the PyMC graph itself, and not only the built-in sampler."""

import runpy
import sys
from pathlib import Path

import pytest

MODELS_DIRECTORY = Path(__file__).parents[2] / "models"
LIKELIHOOD_SUFFIX = 'observed=self.observed(), dims="row")'
FAULTY_POTENTIALS = {
    "coin": "2 * mu",
    "hard_classifier": "3 * offset",
    "noisy_classifier": "20 * epsilon",
}


@pytest.mark.parametrize("name", FAULTY_POTENTIALS)
def test_script_fails_when_only_the_graph_has_a_fault(name, tmp_path, monkeypatch, capsys):
    source = (MODELS_DIRECTORY / f"{name}.py").read_text("utf-8")
    assert source.count(LIKELIHOOD_SUFFIX) == 1
    fault = f'pm.Potential("fault", {FAULTY_POTENTIALS[name]})'
    script_path = tmp_path / "faulty.py"
    script_path.write_text(
        source.replace(LIKELIHOOD_SUFFIX, f"{LIKELIHOOD_SUFFIX}; {fault}"), "utf-8"
    )
    monkeypatch.setattr(sys, "argv", ["faulty.py", "--no-report"])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(script_path), run_name="__main__")
    (check_line,) = (line for line in capsys.readouterr().out.splitlines() if "PyMC graph" in line)
    assert "FAILED" in check_line
    assert "(z =" in check_line
