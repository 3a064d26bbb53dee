from tests.io.conftest import write_file

__all__ = ["write_file"]
