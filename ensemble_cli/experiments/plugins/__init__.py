"""User-defined methods, generators and metrics, and tracking of the files that they use."""
