"""Fixtures that run the command line in a temporary working directory."""

import json

import pytest

from bayeszoo.cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run_json(capsys):
    """A function that runs `command` with --json, asserts its exit status, and parses the JSON."""

    def run_command(command, status=0):
        arguments = command.split() if isinstance(command, str) else command
        assert main([*arguments, "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run_command
