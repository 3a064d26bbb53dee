"""The tables of an experiment. `documents.render_tables` builds them and renders them in one format."""
