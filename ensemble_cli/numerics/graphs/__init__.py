"""Graph algorithms: construction, partitioning, spectra, random walks and layout."""
