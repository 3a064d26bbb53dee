"""The public functions, a module for each job. `ensemble_cli` exports them."""

from ensemble_cli.api.front import build_keyword_front, emit_warnings

__all__ = ["build_keyword_front", "emit_warnings"]
