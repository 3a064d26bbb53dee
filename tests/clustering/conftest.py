import pytest
from click.testing import CliRunner

from ensemble_cli.cli.main import main


@pytest.fixture
def ensemble(tmp_path, monkeypatch):
    """A function that runs a command line in an empty working directory and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run_command(command_line, status=0):
        result = CliRunner().invoke(main, command_line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_command
